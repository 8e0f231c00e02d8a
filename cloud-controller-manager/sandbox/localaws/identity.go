package localaws

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	ststypes "github.com/aws/aws-sdk-go-v2/service/sts/types"
)

// unverifiedSecret is the secret of every key: signatures are not checked.
const unverifiedSecret = "unverified"

var (
	roleARN         = regexp.MustCompile(`^arn:aws:iam::(\d{12}):role/.+$`)
	roleSessionName = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
)

// Signature says who made a call.
type Signature struct {
	Op        string
	AccessKey string
	// RoleARN is set if the key came from AssumeRole.
	RoleARN string
}

// RoleSession is one successful AssumeRole.
type RoleSession struct {
	RoleARN    string
	Name       string
	ExternalID string
	// SourceARN and SourceAccount are the request's confused-deputy headers.
	SourceARN     string
	SourceAccount string
	// AccessKey is the key that was issued.
	AccessKey string
}

// Signatures lists every call since Start, except the console's.
func (c *Cloud) Signatures() []Signature {
	a := c.account.lock()
	defer a.unlock()
	return slices.Clone(a.signatures)
}

// RoleSessions lists the roles assumed since Start.
func (c *Cloud) RoleSessions() []RoleSession {
	a := c.account.lock()
	defer a.unlock()
	return slices.Clone(a.roleSessions)
}

type caller struct {
	accessKey     string
	sourceARN     string
	sourceAccount string
}

func callerOf(r *http.Request) caller {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	accessKey, _, _ := strings.Cut(credential, "/")
	return caller{accessKey, r.Header.Get("X-Amz-Source-Arn"), r.Header.Get("X-Amz-Source-Account")}
}

func (c caller) isConsole() bool { return c.accessKey == consoleAccessKey }

// roleSession is zero for a caller that has assumed no role.
func (a *account) roleSession(c caller) RoleSession {
	for _, role := range a.roleSessions {
		if role.AccessKey == c.accessKey {
			return role
		}
	}
	return RoleSession{}
}

func (r RoleSession) principal() (account, arn string) {
	if r.RoleARN == "" {
		return AccountID, "arn:aws:iam::" + AccountID + ":user/sandbox"
	}
	account = roleARN.FindStringSubmatch(r.RoleARN)[1]
	return account, fmt.Sprintf("arn:aws:sts::%s:assumed-role/%s/%s", account, path.Base(r.RoleARN), r.Name)
}

func (s *session) assumeRole(in *sts.AssumeRoleInput) (*sts.AssumeRoleOutput, error) {
	role := RoleSession{
		RoleARN:       aws.ToString(in.RoleArn),
		Name:          aws.ToString(in.RoleSessionName),
		ExternalID:    aws.ToString(in.ExternalId),
		SourceARN:     s.caller.sourceARN,
		SourceAccount: s.caller.sourceAccount,
		AccessKey:     "role-" + randomHex(16),
	}
	if !roleARN.MatchString(role.RoleARN) {
		return nil, invalid("'%s' is not the ARN of a role", role.RoleARN)
	}
	if !roleSessionName.MatchString(role.Name) {
		return nil, invalid("'%s' is not a valid role session name", role.Name)
	}
	seconds := valueOr(in.DurationSeconds, 3600)
	if err := checkRange("DurationSeconds", seconds, 900, 43200); err != nil {
		return nil, err
	}
	s.roleSessions = append(s.roleSessions, role)
	_, arn := role.principal()
	return &sts.AssumeRoleOutput{
		AssumedRoleUser: &ststypes.AssumedRoleUser{Arn: &arn, AssumedRoleId: new(role.AccessKey + ":" + role.Name)},
		Credentials: &ststypes.Credentials{
			AccessKeyId:     &role.AccessKey,
			SecretAccessKey: new(unverifiedSecret),
			SessionToken:    new(randomHex(32)),
			Expiration:      new(time.Now().Add(time.Duration(seconds) * time.Second)),
		},
	}, nil
}

func (s *session) getCallerIdentity(*sts.GetCallerIdentityInput) (*sts.GetCallerIdentityOutput, error) {
	account, arn := s.roleSession(s.caller).principal()
	return &sts.GetCallerIdentityOutput{Account: &account, Arn: &arn, UserId: new(s.caller.accessKey)}, nil
}
