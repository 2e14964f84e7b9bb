package editcheck

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"slices"

	"k8s.io/client-go/util/keyutil"
)

const (
	keysFlag       = "service-account-key-file"
	signingKeyFlag = "service-account-signing-key-file"
	issuerFlag     = "service-account-issuer"
)

// keyIDs returns the IDs of the public or private keys in a file, as Kubernetes computes them for tokens.
func keyIDs(data []byte) (ids []string) {
	keys, _ := keyutil.ParsePublicKeysPEM(data)
	for _, key := range keys {
		if encoded, err := x509.MarshalPKIXPublicKey(key); err == nil {
			sum := sha256.Sum256(encoded)
			ids = append(ids, base64.RawURLEncoding.EncodeToString(sum[:]))
		}
	}
	return ids
}

// acceptedKeys returns the keys with which an API server accepts tokens, and whether all of them are known.
func (s Side) acceptedKeys() (ids []string, known bool) {
	paths := s.values(keysFlag)
	for _, path := range paths {
		data := s.Files[s.AbsPath(path)]
		if data == nil {
			return nil, false
		}
		ids = append(ids, keyIDs(data)...)
	}
	return ids, len(paths) > 0
}

func (s Side) keyIn(flag string) []string {
	data, _ := s.content(flag)
	return keyIDs(data)
}

// NeedsTokenKeys reports whether only the running API server can say which keys it accepts.
func NeedsTokenKeys(before Side) bool {
	_, known := before.acceptedKeys()
	return !known
}

func (c *comparison) tokenKeys() {
	before, known := c.before.acceptedKeys()
	if !known {
		before = c.TokenKeys
	}
	after, known := c.after.acceptedKeys()
	if !known {
		return
	}
	if gone := missing(before, after); len(gone) > 0 {
		signing := c.before.keyIn(signingKeyFlag)
		c.lose(RuleRejectsTokens, keysFlag,
			"the service-account tokens that were signed with the key %.8s would be rejected", gone[0]).
			safely("list the new key and the old one, each with a --" + keysFlag + ", and sign with the new; " +
				"remove the old one once every token has been replaced").
			unless(len(missing(signing, gone)) < len(signing))
	} else if c.SeveralAPIServers && len(before) > 0 && len(missing(c.after.keyIn(signingKeyFlag), before)) > 0 {
		c.lose(RuleRejectsTokens, signingKeyFlag,
			"tokens would be signed with a key that the other API servers may not accept").
			safely("first add the key with --" + keysFlag + " on every node, and then sign with it")
	}
}

func (c *comparison) issuers() {
	before, after := c.before.values(issuerFlag), c.after.values(issuerFlag)
	if len(before) == 0 || len(after) == 0 {
		return // the API server does not start without one
	}
	if gone := missing(before, after); len(gone) > 0 {
		c.lose(RuleRejectsTokens, issuerFlag, "the service-account tokens of the issuer %s would be rejected", gone[0]).
			safely("give --" + issuerFlag +
				" twice, with the new issuer first; remove the old one once every token has been replaced").
			unless(gone[0] == before[0])
		return
	}
	if c.SeveralAPIServers && !slices.Contains(before, after[0]) {
		c.lose(RuleRejectsTokens, issuerFlag,
			"tokens would have the issuer %s, which the other API servers may not accept", after[0]).
			safely("first add it as the second --" + issuerFlag + " on every node, and then move it to the front")
	}

	audiences := func(s Side) []string {
		if given := s.list("api-audiences"); len(given) > 0 {
			return given
		}
		return s.values(issuerFlag)
	}
	if gone := missing(audiences(c.before), audiences(c.after)); len(gone) > 0 {
		c.lose(RuleRejectsTokens, "api-audiences",
			"the service-account tokens for the audience %s would be rejected", gone[0]).
			safely("list the old audience in --api-audiences too, until every token has been replaced").
			unless(len(gone) == len(audiences(c.before)))
	}
}
