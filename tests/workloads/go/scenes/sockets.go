package main

import (
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Each request is one byte: how many milliseconds to take.
func backend(connection net.Conn) {
	request := make([]byte, 1)
	must(connection.Read(request))
	time.Sleep(time.Duration(request[0]) * ms) // the backend's sleep
	must(connection.Write(request))
}

func listen(serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for {
			go serve(must(listener.Accept())) // starts a backend
		}
	}()
	return listener.Addr().String()
}

func call(address string, delay byte) {
	connection := must(net.Dial("tcp", address))
	must(connection.Write([]byte{delay}))
	must(connection.Read(make([]byte, 1))) // reads the reply
}

func parallelCall(address string, delay byte, calls *sync.WaitGroup) {
	call(address, delay)
	calls.Done()
}

func fanOut() {
	address := listen(backend)
	var calls sync.WaitGroup
	for _, delay := range []byte{8, 12, 41, 15, 9} {
		calls.Add(1)
		go parallelCall(address, delay, &calls) // starts a call
	}
	calls.Wait()
	call(address, 17)
	call(address, 12)
}

func slowReader(connection net.Conn) {
	time.Sleep(40 * ms)
	must(io.Copy(io.Discard, connection))
}

// With one processor, the socket is full before its reader can start.
func fullSocket() {
	runtime.GOMAXPROCS(1)
	connection := must(net.Dial("tcp", listen(slowReader))).(*net.TCPConn)
	check(connection.SetWriteBuffer(1 << 16))
	must(connection.Write(make([]byte, 1<<20)))
}

func pipeWriter(descriptor int) {
	time.Sleep(30 * ms)
	must(syscall.Write(descriptor, []byte{1}))
}

// The poller does not know this pipe, so the goroutine blocks together with its thread.
func systemCall() {
	ends := make([]int, 2)
	check(syscall.Pipe(ends))
	go pipeWriter(ends[1])
	for {
		_, err := syscall.Read(ends[0], make([]byte, 1)) // blocks in the kernel
		if err != syscall.EINTR {
			check(err)
			return
		}
	}
}
