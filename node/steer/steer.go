// Package steer sends new TCP connections for the API server's port to the
// stand-in's listening socket, with a BPF sk_lookup program on this network namespace.
//
// The program acts where the kernel picks a listener, after NAT and the firewall. So clients
// on the node, on other hosts and behind the kubernetes Service keep their addresses, and no
// other port has to be open. Established connections stay where they are.
//
// Steering cannot be left behind. A file descriptor holds it, so it ends with this process. The kernel removes
// a socket from the program's map when the stand-in closes it. And steering expires unless it is renewed.
// In each case, connections then go to whatever listens on the port.
//
// The kubelet's probes of the real pod are steered like anything else, so it may call that pod
// ready early. That is acceptable because kubestep runs the probes itself, through Direct.
//
// One client must never be steered: a starting API server, which calls itself and trusts only
// a certificate that it has just generated. See exemptNewServer.
package steer

import "time"

// Lifetime is how long steering lasts after Start or Renew.
const Lifetime = 3 * time.Second
