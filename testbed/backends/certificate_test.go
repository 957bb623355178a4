package backends

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// certificate is self-signed, for 127.0.0.1: a peer trusts it by naming it as its CA.
// Its paths are quoted for a config.
type certificate struct{ certFile, keyFile string }

func newCertificate(t *testing.T, name string) certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)

	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), name+".pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return strconv.Quote(path)
	}
	return certificate{write("CERTIFICATE", cert), write("PRIVATE KEY", key)}
}

// settings returns the keys with which a client or server presents the certificate.
func (c certificate) settings() settings {
	return settings{"tls::cert_file": c.certFile, "tls::key_file": c.keyFile}
}
