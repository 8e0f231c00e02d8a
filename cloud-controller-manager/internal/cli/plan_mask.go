package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/converge"
)

// mask maps the words that come from made-up values to what is shown instead, so
// that a plan never states a name or a port that will not be.
type mask map[string]string

var word = regexp.MustCompile(`[[:alnum:]]+(-[[:alnum:]]+)*`)

func maskFor(e planEntry, forecast converge.Forecast) mask {
	m := mask{}
	for port, purpose := range e.standIns.NodePorts {
		m[fmt.Sprint(port)] = "<" + purpose + ">"
	}
	if e.standIns.UID {
		m[string(e.Service.UID)], m[converge.DefaultName(e.Service)] = "<uid>", "a<uid>"
	}
	if len(m) == 0 {
		return m
	}
	hashes := 0
	for _, change := range forecast.Changes {
		if name := change.Derived; name != "" && m[name] == "" {
			hashes++
			m[name] = fmt.Sprintf("%s<hash%d>", name[:strings.LastIndex(name, "-")+1], hashes)
		}
	}
	return m
}

func (m mask) text(text string) string {
	return word.ReplaceAllStringFunc(text, func(found string) string {
		if shown, ok := m[found]; ok {
			return shown
		}
		return found
	})
}

func (m mask) notices(notices []converge.Notice) []converge.Notice {
	masked := make([]converge.Notice, len(notices))
	for i, notice := range notices {
		masked[i] = converge.Notice{Reason: notice.Reason, Message: m.text(notice.Message)}
	}
	return masked
}
