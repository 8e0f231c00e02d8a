package localaws

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// webIdentityAction is the one action that needs no signature.
const webIdentityAction = "AssumeRoleWithWebIdentity"

// assumeRoleWithWebIdentity trusts every issuer, for the audience that IRSA registers.
func (s *session) assumeRoleWithWebIdentity(in *sts.AssumeRoleWithWebIdentityInput) (*sts.AssumeRoleWithWebIdentityOutput, error) {
	_, rest, _ := strings.Cut(aws.ToString(in.WebIdentityToken), ".")
	encoded, _, _ := strings.Cut(rest, ".")
	var claims struct {
		Audiences []string `json:"aud"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(payload, &claims) != nil || !slices.Contains(claims.Audiences, "sts.amazonaws.com") {
		return nil, refuse("InvalidIdentityToken", "The token is malformed, or meant for another audience")
	}
	assumed, err := s.assumeRole(&sts.AssumeRoleInput{RoleArn: in.RoleArn, RoleSessionName: in.RoleSessionName, DurationSeconds: in.DurationSeconds})
	if err != nil {
		return nil, err
	}
	return &sts.AssumeRoleWithWebIdentityOutput{AssumedRoleUser: assumed.AssumedRoleUser, Credentials: assumed.Credentials}, nil
}
