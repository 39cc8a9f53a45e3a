package terminal

import (
	"bufio"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// openTerminal returns a pseudo-terminal, and what a person would see of it.
func openTerminal(t *testing.T) (terminal *os.File, screen *bufio.Reader) {
	t.Helper()
	t.Setenv("TERM", "xterm")
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	control := open("/dev/ptmx")
	if err := unix.IoctlSetPointerInt(int(control.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetUint32(int(control.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	return open(fmt.Sprint("/dev/pts/", number)), bufio.NewReader(control)
}

func TestANameInTheProgressCannotSteerTheTerminal(t *testing.T) {
	terminal, screen := openTerminal(t)
	progress := Progress(terminal)
	progress("reading a\x1b]0;title\a\nb")
	progress("")
	fmt.Fprint(terminal, "$")

	const want = "\r\x1b[Kreading a ]0;title  b\r\x1b[K$"
	if got, err := screen.ReadString('$'); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
