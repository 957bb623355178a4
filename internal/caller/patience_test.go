//go:build unix

package caller

import (
	"context"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"google.golang.org/grpc/peer"
)

func TestACancelledCallerGetsALastChance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Patience
		info := client.Info{Metadata: client.NewMetadata(map[string][]string{"tenant": {"a"}})}
		ctx, cancel := context.WithTimeout(client.NewContext(t.Context(), info), time.Hour)
		defer cancel()
		began := time.Now()
		extended, release := p.Extend(ctx)
		defer release()
		<-extended.Done()
		assert.Equal(t, time.Hour+lastChance, time.Since(began))
		assert.Equal(t, info, client.FromContext(extended))
		require.ErrorIs(t, context.Cause(extended), context.DeadlineExceeded)
		assert.Nil(t, p.signalled, "it listens for signals without need")
	})
}

func TestANetworkClientKeepsItsContext(t *testing.T) {
	ctx := peer.NewContext(t.Context(), &peer.Peer{})
	extended, release := new(Patience).Extend(ctx)
	release()
	assert.Same(t, ctx, extended)
}

func TestASignalReleasesOnlyCallersWhoseContextNeverEnds(t *testing.T) {
	p := Patience{AfterSignal: time.Millisecond}
	defer p.Close()
	extend := func(ctx context.Context) context.Context {
		extended, release := p.Extend(ctx)
		t.Cleanup(release)
		return extended
	}
	endless := context.WithoutCancel(t.Context())
	scraper, tail := extend(endless), extend(t.Context())
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	<-scraper.Done()
	<-extend(endless).Done() // a flush during the stop
	require.NoError(t, tail.Err())

	p.forgetAt = time.Now().Add(-time.Second)
	require.NoError(t, p.nextSignal().Err(), "an exporter that outlives a reload is patient again")
}
