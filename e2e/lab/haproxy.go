package lab

// AskHAProxy returns a bash command that sends a request to the runtime API of the cluster's load balancer.
func AskHAProxy(request string) string {
	return `exec 3<>/dev/tcp/lb/9999; echo "` + request + `" >&3; cat <&3`
}

// HAProxyHooks returns the flags of docs/runbook.md that take a node out of the load balancer, and put it back.
func HAProxyHooks() []string {
	hook := func(state string) string {
		return "bash -c '" + AskHAProxy("set server apiserver/$KUBESTEP_NODE state "+state) + "'"
	}
	return []string{"--before-api-down", hook("maint"), "--after-api-up", hook("ready")}
}
