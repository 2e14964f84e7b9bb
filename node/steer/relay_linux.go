package steer

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"time"
)

// loopbackName is the TLS server name with which an API server calls itself.
const loopbackName = "apiserver-loopback-client"

// A relay takes the connections from an address that a new API server shares with other clients, and tells the two
// apart by the server name in their first TLS record. It does not take part in TLS.
type relay struct {
	*net.TCPListener
	server, standIn netip.AddrPort
}

// newRelay takes an address at which both servers listen.
func newRelay(address netip.Addr, port, standInPort int) (*relay, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // the kernel steers only to plain TCP sockets
	listener, err := config.Listen(context.Background(), "tcp", netip.AddrPortFrom(address, 0).String())
	if err != nil {
		return nil, err
	}
	return &relay{
		listener.(*net.TCPListener), netip.AddrPortFrom(address, uint16(port)), netip.AddrPortFrom(address, uint16(standInPort)),
	}, nil
}

// serve runs until ctx ends. The server's own connections end then too, and it makes new ones.
// Those to the stand-in last until that tells its clients to move.
func (r *relay) serve(ctx context.Context) {
	context.AfterFunc(ctx, func() { _ = r.Close() })
	for {
		client, err := r.Accept()
		if err != nil {
			return
		}
		go r.forward(ctx, client)
	}
}

func (r *relay) forward(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()
	hello, target := firstRecord(client), r.standIn
	if bytes.Contains(hello, []byte(loopbackName)) {
		target = r.server
		defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	}
	server, err := Direct(context.WithoutCancel(ctx), "tcp", target.String())
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, io.MultiReader(bytes.NewReader(hello), client))
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// firstRecord returns as much of a client's first TLS record as it sends within a second.
func firstRecord(client net.Conn) []byte {
	const headerSize, lengthAt = 5, 3
	_ = client.SetReadDeadline(time.Now().Add(time.Second))
	defer func() { _ = client.SetReadDeadline(time.Time{}) }()
	var record bytes.Buffer
	if _, err := io.CopyN(&record, client, headerSize); err == nil {
		_, _ = io.CopyN(&record, client, int64(binary.BigEndian.Uint16(record.Bytes()[lengthAt:])))
	}
	return record.Bytes()
}
