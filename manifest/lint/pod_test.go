package lint_test

import (
	"path/filepath"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	apiSample       = "kubeadm-1.34/kube-apiserver.yaml"
	schedulerSample = "kubeadm-1.34/kube-scheduler.yaml"
	etcdSample      = "kubeadm-1.33/etcd.yaml"
)

func TestSoundManifestsHaveNoFindings(t *testing.T) {
	dirs, _ := filepath.Glob(samples + "*")
	if len(dirs) == 0 {
		t.Fatal("no samples")
	}
	for _, dir := range dirs {
		files, err := manifest.ReadDir(dir)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, lint.Check(files, lint.Options{}), "")
		// Before 1.31, the scheduler had no /livez for these probes.
		for _, to := range []string{"1.31.0", "1.32.0", "1.33.0", "1.34.0", "1.35.0", "1.36.0", "1.37.0"} {
			expect(t, lint.Check(files, lint.Options{Kubernetes: version(t, to)}), "")
		}
	}
}

func TestEditedManifests(t *testing.T) {
	const leaderElect, hostNetwork = "    - --leader-elect=true\n", "  hostNetwork: true\n"
	const command = "    - kube-scheduler\n    - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf\n" +
		"    - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf\n    - --bind-address=127.0.0.1\n    - --kubeconfig=/etc/kubernetes/scheduler.conf\n" + leaderElect
	script := func(text string) string { return "    - sh\n    - -c\n    - |\n      " + text + "\n" }
	for name, c := range map[string]struct{ sample, old, new, want string }{
		"tab":        {schedulerSample, leaderElect, "\t- --leader-elect=true\n", "error manifest-invalid: :17:1 invalid YAML: a tab"},
		"Latin-1":    {schedulerSample, hostNetwork, "  # g\xe9r\xe9\n", "error manifest-invalid: save it as UTF-8"},
		"zero bytes": {schedulerSample, hostNetwork, "\x00\x00\x00\n", "error manifest-invalid: save it as UTF-8"},
		"code fence": {schedulerSample, "apiVersion", "```yaml\napiVersion", "error manifest-invalid: Markdown"},
		"quoted boolean": {
			schedulerSample, hostNetwork, "  hostNetwork: 'true'\n", "error manifest-invalid: remove the quotes around true",
		},
		"lost indentation": {schedulerSample, leaderElect, "- --leader-elect=true\n", "error manifest-invalid: :17:1"},
		"indented too far": {schedulerSample, leaderElect, "  " + leaderElect, "error path-unmounted: runs on into another flag"},
		"first flag indented too far": {
			schedulerSample, "    - --authentication", "      - --authentication", "error flag-spelling: a program named",
		},
		"no-break space":  {schedulerSample, "apiVersion: v1", "apiVersion:\u00a0v1", "error manifest-invalid: no-break spaces"},
		"duplicate key":   {schedulerSample, hostNetwork, hostNetwork + hostNetwork, "warning key-duplicate"},
		"second document": {schedulerSample, "status: {}\n", "---\nkind: Pod\n", "warning document-extra"},
		"wrong case":      {schedulerSample, "hostPath:", "hostpath:", "error field-unknown: did you mean hostPath?"},
		"item turned map, and a typo": {
			apiSample, "    - --allow-privileged", "    - --oidc-groups-prefix=oidc:\n    - --allow-priviledged", "error manifest-invalid: in quotes\nerror flag-missing\nerror flag-unknown",
		},
		"unnamed container": {schedulerSample, "    name: kube-scheduler\n", "", "error pod-invalid: the container has no name"},
		"bad policy":        {schedulerSample, "IfNotPresent", "ifNotPresent", "error pod-invalid: did you mean IfNotPresent?"},
		"bad image":         {schedulerSample, "v1.34.0", "v1.34.0 x", "error pod-invalid: image reference\ninfo version-not-covered"},
		"limit too low":     {schedulerSample, "      requests:", "      limits: {cpu: 50m}\n      requests:", "error pod-invalid: below the request"},
		"no volume":         {schedulerSample, "      name: kubeconfig", "      name: kubeconfg", "error mount-without-volume: did you mean kubeconfig?"},
		"uid":               {schedulerSample, "metadata:\n", "metadata:\n  uid: abc\n", "warning pod-uid: :4:3"},
		"always pull":       {schedulerSample, "IfNotPresent", "Always", "warning pull-policy"},
		"secret":            {schedulerSample, "  volumes:\n", "  volumes:\n  - {name: s, secret: {secretName: s}}\n", "error api-reference"},
		"a volume's secret": {schedulerSample, "  volumes:\n", "  volumes:\n  - {name: s, flexVolume: {driver: a/b, secretRef: {name: s}}}\n", "error api-reference"},
		"glusterfs":         {schedulerSample, "  volumes:\n", "  volumes:\n  - {name: s, glusterfs: {endpoints: e, path: p}}\n", "error api-reference"},
		"account, in 1.33":  {"kubeadm-1.33/kube-scheduler.yaml", hostNetwork, hostNetwork + "  serviceAccountName: a\n", "warning api-reference"},

		"no host network":    {schedulerSample, hostNetwork, "", "error pod-network"},
		"program typo":       {apiSample, "    - kube-apiserver\n", "    - kube-api-server\n", "error program-missing: did you mean kube-apiserver?\ninfo argument-opaque"},
		"another's image":    {schedulerSample, "io/kube-scheduler", "io/kube-apiserver", "error program-missing: use the image of kube-scheduler"},
		"frozen registry":    {schedulerSample, "registry.k8s.io", "k8s.gcr.io", "warning registry-frozen"},
		"millibytes":         {schedulerSample, "      requests:", "      limits: {memory: 512m}\n      requests:", "error memory-too-small: Mi"},
		"host alias":         {schedulerSample, hostNetwork, hostNetwork + "  hostAliases: [{ip: a.example, hostnames: [a]}]\n", "error pod-invalid: not an IP address"},
		"success threshold":  {schedulerSample, "    livenessProbe:\n", "    livenessProbe:\n      successThreshold: 2\n", "error pod-invalid: must be 1"},
		"absolute subPath":   {schedulerSample, "      readOnly: true\n", "      subPath: /a\n", "error pod-invalid: relative"},
		"file as directory":  {schedulerSample, "FileOrCreate", "DirectoryOrCreate", "error hostpath-type: type File\nerror hostpath-type\nerror hostpath-type"},
		"unknown probe path": {apiSample, "path: /livez", "path: /health", "error probe-refused: /livez"},
		"always allow":       {apiSample, "=Node,RBAC", "=AlwaysAllow", "error probe-refused: 401"},
		"no RBAC":            {apiSample, "=Node,RBAC", "=Node", "error probe-refused: 403"},

		"moved port":     {schedulerSample, leaderElect, "    - --secure-port=10260\n", "error probe-address: 10260\nwarning probe-address\nerror probe-address"},
		"moved address":  {schedulerSample, "--bind-address=127.0.0.1", "--bind-address=192.0.2.1", "error probe-address: 192.0.2.1\nwarning probe-address\nerror probe-address"},
		"every address":  {schedulerSample, "--bind-address=127.0.0.1", "--bind-address=0.0.0.0", ""},
		"unnamed port":   {schedulerSample, "port: probe-port", "port: https", "error probe-address: do not name"},
		"wrong scheme":   {schedulerSample, "scheme: HTTPS", "scheme: HTTP", "error probe-address: set scheme: HTTPS"},
		"no anonymous":   {apiSample, "--allow-privileged=true", "--anonymous-auth=false", "error probe-refused: 401"},
		"metrics moved":  {etcdSample, "        port: 2381", "        port: 2382", "error probe-address: 2381 and 2379"},
		"required flag":  {apiSample, "    - --etcd-servers=https://127.0.0.1:2379\n", "", "error flag-missing: --etcd-servers"},
		"required, typo": {apiSample, "--etcd-servers", "--etcd-server", "error flag-unknown: did you mean --etcd-servers?"},
		"log unmounted":  {"edited/kube-apiserver.yaml", "/var/log/kubernetes/audit.log", "/var/log/audit.log", "warning path-unwritable"},
		"log read-only":  {"edited/kube-apiserver.yaml", "/var/log/kubernetes/audit.log", "/etc/kubernetes/audit/log", "error path-unwritable"},
		"data unmounted": {etcdSample, "--data-dir=/var/lib/etcd", "--data-dir=/var/lib/etcd-restored", "error path-unwritable: etcd's data"},
		"etcd variable":  {etcdSample, "    image:", "    env: [{name: ETCD_NAME, value: a}]\n    image:", "error flag-conflict: ETCD_NAME"},

		"runaway list": {schedulerSample, leaderElect, strings.Repeat(leaderElect, 1000), "error limit-exceeded: 1004 items and list entries, and the limit is 1000"},
		"go-runner":    {schedulerSample, "    - kube-scheduler\n", "    - /go-runner\n    - --log-file=/log\n    - /bin/kube-scheduler\n    - --port=0\n", "error flag-removed: :15:7"},
		"shell": {
			schedulerSample, command, script("exec kube-scheduler --master='https://a b' \\\n        --port=0 >/log"), "error flag-removed: :16:9",
		},
		"shell, more flags at run time": {schedulerSample, command, script("kube-scheduler $FLAGS"), "info argument-opaque: $FLAGS"},
		"script in the image":           {schedulerSample, command, "    - /start.sh\n", "info argument-opaque: start.sh"},
		"variable":                      {schedulerSample, leaderElect, "    - --v=$(LEVEL)\n    env: [{name: LEVEL, value: high}]\n", `error flag-value: "high"`},
		"variable at run time": {
			schedulerSample, leaderElect, "    - --bind-address=$(IP)\n    env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]\n",
			"warning flag-duplicate\ninfo argument-opaque",
		},

		"silenced":          {schedulerSample, leaderElect, "    - --vendor=1  # ours; kubestep:ignore pull-policy, flag-unknown\n", ""},
		"another silenced":  {schedulerSample, leaderElect, "    - --vendor=1  # kubestep:ignore flag-removed\n", "error flag-unknown"},
		"never be silenced": {schedulerSample, leaderElect, "    - 1  # kubestep:ignore manifest-invalid,argument-stray\n", "error manifest-invalid"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, check(edited(t, c.sample, c.old, c.new), lint.Options{}), c.want) })
	}
}

func TestDirectory(t *testing.T) {
	original := edited(t, schedulerSample)
	for name, c := range map[string]struct{ content, want string }{
		"kube-scheduler.yaml.bak": {string(original.Data), "error pod-duplicate: the kubelet uses kube-scheduler.yaml.bak"},
		"notes":                   {"remember: to: upgrade", "warning file-stray"},
		"vip.yaml":                {"apiVersion: v1\nkind: Pod\nspec: [", "error manifest-invalid"},
		"second.yaml":             {strings.Replace(string(original.Data), "  name: kube-scheduler", "  name: second", 1), ""},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, lint.Check([]manifest.File{original, manifest.Parse(name, []byte(c.content))}, lint.Options{}), c.want)
		})
	}
}
