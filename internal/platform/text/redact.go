package text

import (
	"strings"

	"stackhand/internal/platform/lazy"
)

var (
	// signedQuery matches the query of a signed URL, in plain text or inside a JSON string.
	signedQuery = lazy.Regexp(`(?i)\?(?:[^\s"\\]*&)?(?:[\w-]*(?:signature|token|credential)|sig)=[^\s"\\]*`)
	// signature matches a single secret parameter, for a URL that a log has escaped or truncated.
	signature = lazy.Regexp(`(?i)((?:signature|token|credential|(?:\b|u0026|%26|%3F)sig)(?:=|%3D))[\w%+/=.~-]+`)
	// password matches the password in a URL.
	password = lazy.Regexp(`(://[^\s"\\/:@]*:)[^\s"\\/]+@`)
	// passwordSetting matches the password in a connection string of keys and values, as libpq, JDBC and ADO.NET have them.
	passwordSetting = lazy.Regexp(`(?i)(password=)(?:'[^'"\\]*'|[^\s"\\;&]+)`)
)

// Redact masks the secrets in URLs and connection strings. Failure reasons quote users' logs and errors, which may
// contain them. JSON stays valid.
func Redact(text string) string {
	if !strings.ContainsAny(text, "=%@") {
		return text // every log line comes through here, and most have nothing that a pattern could match
	}
	text = signedQuery().ReplaceAllLiteralString(text, "?REDACTED")
	text = signature().ReplaceAllString(text, "${1}REDACTED")
	text = passwordSetting().ReplaceAllString(text, "${1}REDACTED")
	return password().ReplaceAllString(text, "${1}REDACTED@")
}

// Reason makes text fit to be stored and published: printable, redacted and at most limit bytes. The order matters,
// because a colour code or a cut inside a secret would hide it from Redact.
func Reason(s string, limit int) string { return Clip(Redact(Printable(s)), limit) }
