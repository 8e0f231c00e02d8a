package localaws

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/acm"
)

const (
	acmVersion = "2015-12-08"
	// jsonInput is the parameter under which a request's JSON travels in its form.
	jsonInput = "Input"
)

var acmService = &service{
	json:          true,
	iamPrefix:     "acm:",
	tagAction:     "AddTagsToCertificate",
	buckets:       Buckets.forACM,
	malformedCode: "ValidationException",
	deniedCode:    "AccessDeniedException",
	throttled:     apiError{Status: http.StatusBadRequest, Code: "ThrottlingException", Message: "Rate exceeded"},
	actions: map[string]handler{
		"ImportCertificate":      handleJSON((*session).importCertificate),
		"ListCertificates":       handleJSON((*session).listCertificates),
		"DescribeCertificate":    handleJSON((*session).describeCertificate),
		"ListTagsForCertificate": handleJSON((*session).listCertificateTags),
		"AddTagsToCertificate":   handleJSON((*session).addCertificateTags),
		"DeleteCertificate":      handleJSON((*session).deleteCertificate),
	},
}

// ACM is the counterpart of ELB for Certificate Manager.
func (c *Cloud) ACM() *acm.Client { return c.acm }

func (b Buckets) forACM(action string, _ url.Values) map[bucketName]Bucket {
	bucket := b.ACMOthers
	switch action {
	case "ImportCertificate":
		bucket = b.ACMImports
	case "ListCertificates", "AddTagsToCertificate":
		bucket = b.ACMListings
	}
	return map[bucketName]Bucket{bucketName(action): bucket}
}

// object is a reply in AWS's JSON protocol. A nil one has no body.
type object map[string]any

func handleJSON[In any](perform func(*session, *In) (object, error)) handler {
	return func(s *session, _ *service, form url.Values) (any, error) {
		var input In
		if err := json.Unmarshal([]byte(form.Get(jsonInput)), &input); err != nil {
			return nil, refuse("SerializationException", "The request is not the action's JSON")
		}
		return perform(s, &input)
	}
}

// acmForm spells a call to ACM as the other services' are, with what the tap and IAM look at. shown lacks the private key.
func acmForm(r *http.Request, body []byte) (form url.Values, shown string, isACM bool) {
	action, isACM := strings.CutPrefix(r.Header.Get("X-Amz-Target"), "CertificateManager.")
	if !isACM {
		return nil, "", false
	}
	var input acm.AddTagsToCertificateInput
	_ = json.Unmarshal(body, &input) // The action's handler refuses what is malformed.
	form = url.Values{"Action": {action}, "Version": {acmVersion}}
	if input.CertificateArn != nil {
		form.Set("CertificateArn", *input.CertificateArn)
	}
	for _, tag := range input.Tags {
		form.Add("TagKey", valueOr(tag.Key, ""))
	}
	shown, _ = url.QueryUnescape(form.Encode()) // It has just been escaped.
	form.Set(jsonInput, string(body))
	return form, shown, true
}

func (svc *service) reply(action, requestID string, output any) []byte {
	if !svc.json {
		return svc.dialect.Reply(action, requestID, output)
	}
	if output.(object) == nil {
		return nil
	}
	body, _ := json.Marshal(output) // Replies hold only strings, numbers and booleans.
	return body
}

func (svc *service) refusal(status int, code, message, requestID string) []byte {
	if !svc.json {
		return svc.dialect.Error(status, code, message, requestID)
	}
	return svc.reply("", requestID, object{"__type": code, "message": message})
}

func (svc *service) contentType() string {
	if svc.json {
		return "application/x-amz-json-1.1"
	}
	return "text/xml"
}
