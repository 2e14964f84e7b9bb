package editcheck

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/crypto/nacl/secretbox"

	"kubestep/cluster/etcd"
)

func secretOf(name string) []byte { return fmt.Appendf(nil, "%32s", name) }

// encrypting returns an API server with providers such as "aescbc:name:secret" or "identity".
func encrypting(resources string, providers ...string) Side {
	for i, p := range providers {
		providers[i] = "{identity: {}}"
		if parts := strings.Split(p, ":"); len(parts) == 3 {
			providers[i] = fmt.Sprintf("{%s: {keys: [{name: %s, secret: %s}]}}", parts[0], parts[1], base64.StdEncoding.EncodeToString(secretOf(parts[2])))
		}
	}
	s := side(api, "--encryption-provider-config=/e")
	s.Files = map[string][]byte{"/e": fmt.Appendf(nil, "resources: [{resources: [%s], providers: [%s]}]", resources, strings.Join(providers, ", "))}
	return s
}

// storedWith returns a Secret as a provider writes it with the key "k", whose secret is "a".
func storedWith(kind string) []etcd.Stored {
	key, plain := []byte("/registry/secrets/default/a"), []byte("k8s\x00 and some more to fill blocks")[:32]
	block, _ := aes.NewCipher(secretOf("a"))
	var value []byte
	switch kind {
	case "aescbc":
		value = make([]byte, aes.BlockSize+len(plain))
		cipher.NewCBCEncrypter(block, value[:aes.BlockSize]).CryptBlocks(value[aes.BlockSize:], plain)
	case "aesgcm":
		gcm, _ := cipher.NewGCMWithRandomNonce(block)
		value = gcm.Seal(nil, nil, plain, key)
	case "secretbox":
		value = secretbox.Seal(make([]byte, 24), plain, &[24]byte{}, (*[32]byte)(secretOf("a")))
	}
	return []etcd.Stored{{Resource: "secrets", Provider: kind + ":v1:k", Count: 2, Key: key, Value: value}}
}

func TestUnreadable(t *testing.T) {
	for _, kind := range []string{"aescbc", "aesgcm", "secretbox"} {
		for _, test := range []struct {
			after Side
			want  string
		}{
			{encrypting("secrets", kind+":k:a"), ""},
			{encrypting(`"*.*"`, "identity", kind+":new:b", kind+":k:a"), ""},
			{encrypting("secrets", kind+":k:b"), "whose secret has changed"},
			{encrypting("secrets", kind+":renamed:a"), "which is missing"},
			{encrypting("configmaps", kind+":k:a"), "which is missing"},
			{side(api, ""), "which is missing"},
		} {
			got := strings.Join(Unreadable(test.after, storedWith(kind)), "")
			if !strings.HasSuffix(got, test.want) || got != "" && test.want == "" {
				t.Errorf("%s with %s: got %q, want %q", kind, test.after.Files["/e"], got, test.want)
			}
		}
	}
	if got := Unreadable(encrypting("secrets", "aescbc:k:a"), []etcd.Stored{{Resource: "secrets", Count: 1}}); len(got) != 1 {
		t.Errorf("got %q, want the Secret that is not encrypted yet", got)
	}
}

func TestAWildcardForAGroupCoversItsBuiltInResources(t *testing.T) {
	stored := storedWith("aescbc")
	for resource, readable := range map[string]bool{"deployments": true, "jobs": false, "secrets": false} {
		stored[0].Resource = resource
		if got := Unreadable(encrypting(`"*.apps"`, "aescbc:k:a"), stored); (len(got) == 0) != readable {
			t.Errorf("%s: got %q", resource, got)
		}
	}
}

func TestRotatingAKey(t *testing.T) {
	with := func(providers ...string) Side { return encrypting("secrets", providers...) }
	const old, next = "aescbc:k:a", "aescbc:new:b"
	for name, test := range map[string]struct {
		edit    Edit
		refused bool
	}{
		"replace a key that nothing uses yet": {Edit{Before: with(old), After: with(next)}, true},
		"write with a new key on one node":    {Edit{Before: with(old), After: with(next, old)}, false},
		"the same on several":                 {Edit{Before: with(old), After: with(next, old), SeveralAPIServers: true}, true},
		"add it second":                       {Edit{Before: with(old), After: with(old, next), SeveralAPIServers: true}, false},
		"move it to the front":                {Edit{Before: with(old, next), After: with(next, old), SeveralAPIServers: true}, false},
		"remove the old one too early":        {Edit{Before: with(next, old), After: with(next), Stored: storedWith("aescbc")}, true},
		"remove it once it is unused":         {Edit{Before: with(next, old), After: with(next)}, false},
		"etcd cannot say":                     {Edit{Before: with(next, old), After: with(next), StoredErr: io.EOF}, true},
	} {
		if got := rulesOf(test.edit.Findings()); (got == "loses-encryption-key") != test.refused || got != "" && !test.refused {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
