package reply

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// URL is a signed ResponseURL. Whoever holds it can reply for the resource, so it prints as its host alone.
type URL string

// Host returns the URL's host name, or "" if it has none.
func (u URL) Host() string {
	parsed, err := url.Parse(string(u))
	if err != nil {
		return ""
	}
	return strings.ToLower(parsed.Hostname())
}

func (u URL) String() string { return "[signed URL on " + u.Host() + "]" }

// GoString keeps the signature out of %#v.
func (u URL) GoString() string { return u.String() }

// LogValue keeps the signature out of logs.
func (u URL) LogValue() slog.Value { return slog.StringValue(u.String()) }

// SignedAt returns when CloudFormation signed the URL, which is when it sent the request. It is zero if unknown.
func (u URL) SignedAt() time.Time {
	parsed, err := url.Parse(string(u))
	if err != nil {
		return time.Time{}
	}
	signed, _ := time.Parse("20060102T150405Z", parsed.Query().Get("X-Amz-Date"))
	return signed
}

// Loopback reports whether the URL is on this machine.
func (u URL) Loopback() bool {
	address, err := netip.ParseAddr(u.Host())
	return u.Host() == "localhost" || err == nil && address.IsLoopback()
}

// awsDomains holds the DNS suffix of each AWS partition.
var awsDomains = []string{
	"amazonaws.com", "amazonaws.com.cn", "amazonaws.eu", "api.aws",
	"c2s.ic.gov", "sc2s.sgov.gov", "cloud.adc-e.uk", "csp.hci.ic.gov",
}

// Validate returns an error unless the URL is HTTPS, on an AWS domain or one of the extra ones.
func (u URL) Validate(extraDomains []string) error {
	host := u.Host()
	if host == "" || !strings.HasPrefix(string(u), "https://") {
		return errors.New("ResponseURL is not an HTTPS URL")
	}
	for _, domain := range slices.Concat(awsDomains, extraDomains) {
		domain = strings.ToLower(domain)
		if host == domain || strings.HasSuffix(host, "."+domain) {
			return nil
		}
	}
	return fmt.Errorf("ResponseURL is on %s, which is not an AWS domain; if it is genuine, add it to the ExtraReplyHosts parameter "+
		"(assumption reply-url-off-aws)", host)
}
