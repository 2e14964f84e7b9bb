// Package steer sends new TCP connections for the API server's port to the
// stand-in's listening socket, with a BPF sk_lookup program on this network namespace.
//
// The program acts where the kernel picks a listener, after NAT and the firewall. So clients
// on the node, on other hosts and behind the kubernetes Service keep their addresses, and no
// other port has to be open. Established connections stay where they are.
//
// Steering cannot be left behind. It is held by a file descriptor, so it dies with this process;
// a socket that the stand-in closes leaves the program's map; and it lapses unless renewed.
// In each case connections go to whatever listens on the port, as if it had never been there.
//
// The kubelet's probes of the real pod are steered like anything else, so it may call that pod
// ready early. That is acceptable because kubestep's proof uses Direct, not the kubelet's word.
//
// One client must never be steered: a starting API server, which calls itself and trusts only
// a certificate that it has just made. See yieldToSuccessor.
package steer

import "time"

// Lifetime is how long steering lasts after Start or Renew.
const Lifetime = 3 * time.Second
