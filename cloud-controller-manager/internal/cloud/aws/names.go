package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
)

var (
	notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)
	// generatedName matches a namePrefix and a digest.
	generatedName = regexp.MustCompile(`^k8s-[a-z0-9]{1,8}-[a-z0-9]{1,8}-[0-9a-f]{10}$`)
)

// namePrefix starts the names that all three controllers give a Service's resources.
func namePrefix(service *v1.Service) string {
	short := func(text string) string {
		text = notAlphanumeric.ReplaceAllString(text, "")
		return text[:min(len(text), 8)]
	}
	return "k8s-" + short(service.Namespace) + "-" + short(service.Name) + "-"
}

// digest ends such a name. The previous controllers join the parts without a separator.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "")))
	return hex.EncodeToString(sum[:5])
}
