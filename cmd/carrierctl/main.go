// Carrierctl reads, checks, sends and deletes what a Carrier queue holds on disk.
// docs/carrierctl.md is its manual.
package main

import (
	"context"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/xhit/go-str2duration/v2"
	"golang.org/x/term"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// version is set by the build.
var version = "dev"

// The exit codes.
const (
	exitOK          = 0
	exitIncomplete  = 1 // it ran, but found damage, or something was left or lost
	exitFailed      = 2 // it could not do its work
	exitLocked      = 3
	exitInterrupted = 130
)

type cli struct {
	Status statusCmd `cmd:"" help:"Show how much is queued, why it waits, and the dead letters."`
	Verify verifyCmd `cmd:"" help:"Check every checksum, and name the file and offset of any damage."`
	Dump   dumpCmd   `cmd:"" help:"Write the queued data as OTLP JSON, one request a line."`
	Drain  drainCmd  `cmd:"" help:"Send the backlog now, or the dead letters again."`
	Purge  purgeCmd  `cmd:"" help:"Delete queued data or dead letters."`

	Version kong.VersionFlag `help:"Show the version."`
}

// dirArg is the argument of every command.
type dirArg struct {
	Dir string `arg:"" name:"DIR" default:"${directory}" help:"queue.directory, or one component's folder in it. The default is ${directory}."`
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], &console{
		in: os.Stdin, out: os.Stdout, err: os.Stderr,
		canAsk:   term.IsTerminal(int(os.Stdin.Fd())),
		canClear: term.IsTerminal(int(os.Stdout.Fd())),
		canDraw:  term.IsTerminal(int(os.Stderr.Fd())),
	}))
}

func run(ctx context.Context, args []string, con *console) int {
	parser := kong.Must(&cli{},
		kong.Name("carrierctl"),
		kong.Description("Read, check, send and delete what a Carrier queue holds on disk."),
		kong.Writers(con.out, con.err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{"version": version, "directory": defaultConfig().Queue.Directory},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), wordMapper(parseDuration)),
		kong.TypeMapper(reflect.TypeFor[[]otlpwire.Signal](), wordMapper(appendSignals)),
	)
	command, err := parser.Parse(args)
	if err != nil {
		con.note("carrierctl: %v\nSee carrierctl --help.", err)
		return exitFailed
	}
	if err = command.Run(con); err != nil {
		con.note("carrierctl: %v", err)
	}
	return exitCode(err)
}

// incompleteError ends a command that ran, with a result that a script must not take for success.
type incompleteError string

func (e incompleteError) Error() string { return string(e) }

var errInterrupted = errors.New("interrupted: run the same command again to resume")

func exitCode(err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errInterrupted):
		return exitInterrupted
	case errors.Is(err, vfs.ErrLocked):
		return exitLocked
	case errors.As(err, new(incompleteError)):
		return exitIncomplete
	default:
		return exitFailed
	}
}

// wordMapper decodes a flag's value, in any letter case. The parser gets the value so far, since a flag may be repeated.
func wordMapper[T any](parse func(T, string) (T, error)) kong.MapperFunc {
	return func(ctx *kong.DecodeContext, target reflect.Value) error {
		var word string
		if err := ctx.Scan.PopValueInto("value", &word); err != nil {
			return err
		}
		value, err := parse(target.Interface().(T), strings.ToLower(strings.TrimSpace(word)))
		target.Set(reflect.ValueOf(value))
		return err
	}
}

func parseDuration(_ time.Duration, word string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(word)
	if err != nil || d < 0 {
		return 0, errors.New("use a number and one of the units s, m (minutes), h, d and w, such as 90m or 7d")
	}
	return d, nil
}

// appendSignals refuses an empty list, which would choose every signal.
func appendSignals(signals []otlpwire.Signal, list string) ([]otlpwire.Signal, error) {
	for word := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(otlpwire.Signals[:], func(s otlpwire.Signal) bool { return s.String() == strings.TrimSpace(word) })
		if i < 0 {
			return nil, errors.New("use traces, metrics, logs or profiles")
		}
		signals = append(signals, otlpwire.Signals[i])
	}
	return signals, nil
}
