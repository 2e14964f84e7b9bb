// Cri-o-model is a CRI server that answers as CRI-O does, and has containerd run the containers.
// behaviour.go lists what it changes.
package main

import (
	"log"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: cri-o-model SOCKET CONTAINERD_SOCKET")
	}
	containerd, err := grpc.NewClient("unix://"+os.Args[2], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("unix", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	handler := func(_ any, stream grpc.ServerStream) error { return forward(containerd, stream) }
	log.Fatal(grpc.NewServer(grpc.UnknownServiceHandler(handler)).Serve(listener))
}

func forward(containerd *grpc.ClientConn, stream grpc.ServerStream) error {
	path, _ := grpc.MethodFromServerStream(stream)
	name := protoreflect.FullName(strings.ReplaceAll(path[1:], "/", "."))
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	method, known := descriptor.(protoreflect.MethodDescriptor)
	if !known || method.IsStreamingServer() {
		return status.Errorf(codes.Unimplemented, "the model has no %s", path)
	}

	request, response := newMessage(method.Input()), newMessage(method.Output())
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	if err := checkRequest(request); err != nil {
		return err
	}
	if err := rewriteError(request, containerd.Invoke(stream.Context(), path, request, response)); err != nil {
		return err
	}
	rewriteResponse(response)
	return stream.SendMsg(response)
}

func newMessage(descriptor protoreflect.MessageDescriptor) proto.Message {
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	if err != nil {
		log.Fatal(err) // the method's own package has registered it
	}
	return messageType.New().Interface()
}
