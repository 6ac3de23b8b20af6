// Works in goroutines that Go preempts with SIGURG, recovers from a fault, and starts a child.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

func fault() {
	defer func() { fmt.Println("recovered:", recover()) }()
	var nowhere *int
	fmt.Println(*nowhere)
}

func main() {
	os.ReadFile("gate")
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGWINCH)
	sums := make(chan int)
	for i := 0; i < 4; i++ {
		go func() {
			sum := 0
			for n := 0; n < 20000000; n++ {
				sum = (sum + n) % 1000003
			}
			runtime.GC()
			sums <- sum
		}()
	}
	fmt.Println(<-sums, <-sums, <-sums, <-sums)
	fault()
	// With cgo, glibc tells the other threads of this call with one of its reserved signals.
	fmt.Println("setgid:", syscall.Setgid(os.Getgid()))
	fmt.Println("child:", exec.Command("sh", "-c", "exit 7").Run())
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	fmt.Println("signal:", <-signals)
}
