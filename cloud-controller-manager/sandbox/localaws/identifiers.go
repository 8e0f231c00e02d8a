package localaws

import (
	"crypto/rand"
	"encoding/hex"
)

func randomHex(digits int) string {
	random := make([]byte, digits/2+1)
	_, _ = rand.Read(random) // It never fails.
	return hex.EncodeToString(random)[:digits]
}

func newEC2ID(prefix string) string { return prefix + "-0" + randomHex(16) }

func ec2ARN(resourceType, id string) string {
	return "arn:aws:ec2:" + Region + ":" + AccountID + ":" + resourceType + "/" + id
}
