package localaws

import (
	"cmp"
	"net/url"

	"github.com/google/uuid"
)

// Perform makes one call from the console, given as the form that an SDK would post, and returns the XML of its reply.
func (c *Cloud) Perform(form url.Values) ([]byte, error) {
	req := &request{
		id: uuid.NewString(), service: cmp.Or(services[form.Get("Version")], &service{}), action: form.Get("Action"), form: form,
		caller: caller{accessKey: consoleAccessKey},
	}
	output, err := (&session{account: c.account, caller: req.caller}).perform(req)
	if err != nil {
		return nil, err
	}
	return req.service.reply(req.action, req.id, output), nil
}
