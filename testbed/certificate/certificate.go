// Package certificate makes self-signed certificates for 127.0.0.1. A peer trusts one by naming it as its CA.
package certificate

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificate is a key pair, in memory and in PEM files.
type Certificate struct {
	CertFile, KeyFile string
	Pair              tls.Certificate
}

// New writes the files into dir. It replaces those of an earlier certificate with the same name.
func New(dir, name string) (*Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	c := &Certificate{CertFile: filepath.Join(dir, name+".crt"), KeyFile: filepath.Join(dir, name+".key")}
	if err := errors.Join(writePEM(c.CertFile, "CERTIFICATE", cert), writePEM(c.KeyFile, "PRIVATE KEY", key)); err != nil {
		return nil, err
	}
	c.Pair, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	return c, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}

// Trusted returns the config of a client that trusts this certificate alone.
func (c *Certificate) Trusted() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.Pair.Leaf)
	return &tls.Config{RootCAs: roots}
}
