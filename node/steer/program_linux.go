package steer

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

// program is the BPF program with the maps through which it is controlled.
type program struct {
	code     *ebpf.Program
	target   *ebpf.Map // the stand-in's socket, and the relay's
	deadline *ebpf.Map // nanoseconds of CLOCK_MONOTONIC
	exempt   *ebpf.Map // a set of clientKey
}

// onlyEntry is the key of the maps that hold one value.
const onlyEntry uint32 = 0

// relayEntry is the key of the relay's socket.
const relayEntry uint32 = 1

// clientKey is a client as the program sees it.
type clientKey struct {
	Address [16]byte // IPv4 is mapped into IPv6
	Port    uint32   // the two bytes in network order, read as a number of this machine
}

func keyOf(client netip.AddrPort) clientKey {
	port := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, client.Port()))
	return clientKey{client.Addr().As16(), uint32(port)}
}

func load(port int, address netip.Addr) (*program, error) {
	// Before Linux 5.11 maps count as locked memory. If the limit stays too low, creating them says so.
	_ = rlimit.RemoveMemlock()
	var p program
	var errs [3]error
	p.target, errs[0] = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: 2})
	p.deadline, errs[1] = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	keySize := uint32(binary.Size(clientKey{}))
	p.exempt, errs[2] = ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: keySize, ValueSize: 4, MaxEntries: 256})
	for _, err := range errs {
		if err != nil {
			p.close()
			return nil, err
		}
	}
	var err error
	p.code, err = ebpf.NewProgram(&ebpf.ProgramSpec{
		Name:         "kubestep_steer",
		Type:         ebpf.SkLookup,
		AttachType:   ebpf.AttachSkLookup,
		Instructions: p.instructions(port, address),
	})
	if err != nil {
		p.close()
		return nil, err
	}
	return &p, nil
}

func (p *program) attach() (link.Link, error) {
	namespace, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return nil, err
	}
	defer func() { _ = namespace.Close() }()
	attached, err := link.AttachNetNs(int(namespace.Fd()), p.code)
	if err != nil {
		return nil, err
	}
	return attached, nil
}

func (p *program) close() {
	_ = errors.Join(p.code.Close(), p.target.Close(), p.deadline.Close(), p.exempt.Close())
}

// Offsets in the kernel's struct bpf_sk_lookup.
const (
	lookupFamily     = 8
	lookupProtocol   = 12
	lookupRemoteIP4  = 16
	lookupRemoteIP6  = 20
	lookupRemotePort = 36
	lookupLocalIP4   = 40
	lookupLocalIP6   = 44
	lookupLocalPort  = 60
)

// Offsets on the program's stack.
const (
	stackOnlyEntry  = -4
	stackClient     = -24 // a clientKey
	stackClientPort = stackClient + 16
)

// Registers that survive calls.
const (
	regLookup = asm.R6
	regSaved  = asm.R7
)

// pass labels the end. Getting there with no socket assigned leaves the choice to the kernel.
const pass = "pass"

const assign = "assign"

func (p *program) instructions(port int, address netip.Addr) asm.Instructions {
	const skPass = 1
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(regLookup, asm.R1),
			asm.StoreImm(asm.RFP, stackOnlyEntry, int64(onlyEntry), asm.Word),
		},
		passUnless(lookupProtocol, unix.IPPROTO_TCP),
		passUnless(lookupLocalPort, uint32(port)),
		passUnlessAddressedTo(address),
		p.passIfExpired(),
		p.passIfExempt(),
		labelled(assign, p.assignTarget()),
		asm.Instructions{asm.Mov.Imm(asm.R0, skPass).WithSymbol(pass), asm.Return()},
	)
}

func passUnless(field int16, want uint32) asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R1, regLookup, field, asm.Word),
		asm.JNE.Imm32(asm.R1, int32(want), pass),
	}
}

// passUnlessAddressedTo skips other servers on the same port, such as a load balancer on a virtual address.
func passUnlessAddressedTo(address netip.Addr) asm.Instructions {
	if address.IsUnspecified() {
		return nil
	}
	code, field := passUnless(lookupFamily, unix.AF_INET6), int16(lookupLocalIP6)
	if address.Is4() {
		code, field = passUnless(lookupFamily, unix.AF_INET), lookupLocalIP4
	}
	for word := range slices.Chunk(address.AsSlice(), 4) {
		code = append(code, passUnless(field, binary.NativeEndian.Uint32(word))...)
		field += 4
	}
	return code
}

func (p *program) passIfExpired() asm.Instructions {
	return append(find(p.deadline, stackOnlyEntry),
		asm.JEq.Imm(asm.R0, 0, pass),
		asm.LoadMem(regSaved, asm.R0, 0, asm.DWord),
		asm.FnKtimeGetNs.Call(),
		asm.JGE.Reg(asm.R0, regSaved, pass),
	)
}

func (p *program) passIfExempt() asm.Instructions {
	const ipv6, keyed = "ipv6", "keyed"
	mappedPrefix := int32(binary.NativeEndian.Uint32([]byte{0, 0, 0xff, 0xff}))
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R1, regLookup, lookupFamily, asm.Word),
			asm.JEq.Imm(asm.R1, unix.AF_INET6, ipv6),
			asm.StoreImm(asm.RFP, stackClient, 0, asm.Word),
			asm.StoreImm(asm.RFP, stackClient+4, 0, asm.Word),
			asm.StoreImm(asm.RFP, stackClient+8, int64(mappedPrefix), asm.Word),
		},
		copyWords(stackClient+12, lookupRemoteIP4, 1),
		asm.Instructions{asm.Ja.Label(keyed)},
		labelled(ipv6, copyWords(stackClient, lookupRemoteIP6, 4)),
		// The port's field shrank to 16 bits in Linux 5.18, but a 32-bit load means the same on either side.
		labelled(keyed, copyWords(stackClientPort, lookupRemotePort, 1)),
		find(p.exempt, stackClient),
		asm.Instructions{asm.JNE.Imm(asm.R0, 0, pass), asm.StoreImm(asm.RFP, stackClientPort, 0, asm.Word)},
		find(p.exempt, stackClient),
		asm.Instructions{asm.JEq.Imm(asm.R0, 0, assign), asm.StoreImm(asm.RFP, stackOnlyEntry, int64(relayEntry), asm.Word)},
	)
}

// assignTarget ignores a refusal, which means that the socket does not serve the client's address family.
func (p *program) assignTarget() asm.Instructions {
	return append(find(p.target, stackOnlyEntry),
		asm.JEq.Imm(asm.R0, 0, pass),
		asm.Mov.Reg(regSaved, asm.R0),
		asm.Mov.Reg(asm.R1, regLookup),
		asm.Mov.Reg(asm.R2, regSaved),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnSkAssign.Call(),
		asm.Mov.Reg(asm.R1, regSaved),
		asm.FnSkRelease.Call(),
	)
}

// find leaves in R0 the map's value for a key on the stack, or zero.
func find(m *ebpf.Map, stackKey int32) asm.Instructions {
	return asm.Instructions{
		asm.LoadMapPtr(asm.R1, m.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, stackKey),
		asm.FnMapLookupElem.Call(),
	}
}

func copyWords(toStack, fromLookup, count int16) asm.Instructions {
	var code asm.Instructions
	for i := range count {
		code = append(code,
			asm.LoadMem(asm.R1, regLookup, fromLookup+4*i, asm.Word),
			asm.StoreMem(asm.RFP, toStack+4*i, asm.R1, asm.Word))
	}
	return code
}

func labelled(label string, code asm.Instructions) asm.Instructions {
	code[0] = code[0].WithSymbol(label)
	return code
}
