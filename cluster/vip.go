package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleSSHOverVIP lint.Rule = "ssh-over-vip"

// SSHOverVIP warns when the operator's SSH session comes in on an address that
// a kube-vip among this node's manifests manages. sshConnection is $SSH_CONNECTION.
func SSHOverVIP(files []manifest.File, sshConnection string) []lint.Finding {
	fields := strings.Fields(sshConnection) // client, port, server, port
	if len(fields) != 4 {
		return nil
	}
	server, err := netip.ParseAddr(fields[2])
	if err != nil {
		return nil
	}
	for _, file := range files {
		if slices.Contains(virtualAddresses(file), server.Unmap().WithZone("")) {
			return []lint.Finding{{
				Rule: ruleSSHOverVIP, Severity: lint.Warning, Component: file.Component(), File: file.Name(),
				Message: fmt.Sprintf("this SSH session comes in on kube-vip's address %s, "+
					"which may move to another node when the API server restarts", server.Unmap()),
				Hint: "connect to the node's own address, or pass --detach",
			}}
		}
	}
	return nil
}

func virtualAddresses(file manifest.File) []netip.Addr {
	if file.Pod == nil {
		return nil
	}
	var lists []string
	for _, container := range file.Pod.Spec.Containers {
		if !strings.Contains(container.Image, "kube-vip") && container.Name != "kube-vip" {
			continue
		}
		for _, variable := range container.Env {
			if variable.Name == "address" || variable.Name == "vip_address" {
				lists = append(lists, variable.Value)
			}
		}
		for _, flag := range []string{"address", "vip"} {
			value, _ := file.Flag(flag)
			lists = append(lists, value)
		}
	}
	var addresses []netip.Addr
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if address, err := netip.ParseAddr(strings.TrimSpace(item)); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
