// Command web makes five calls in parallel and then two more, with net/http at both ends.
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func answer(writer http.ResponseWriter, request *http.Request) {
	time.Sleep(must(time.ParseDuration(request.URL.Path[1:])))
	must(io.WriteString(writer, "done"))
}

func get(url string) []byte {
	response := must(http.Get(url))
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}

func fetch(url string, results chan<- []byte) {
	results <- get(url)
}

func main() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { log.Fatal(http.Serve(listener, http.HandlerFunc(answer))) }()
	base := "http://" + listener.Addr().String() + "/"
	delays := []string{"8ms", "12ms", "41ms", "15ms", "9ms"}
	results := make(chan []byte, len(delays))
	for _, delay := range delays {
		go fetch(base+delay, results)
	}
	for range delays {
		<-results
	}
	get(base + "17ms")
	get(base + "12ms")
}
