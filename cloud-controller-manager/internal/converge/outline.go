package converge

import "strings"

// Action is the kind of a change.
type Action string

// The actions.
const (
	Add    Action = "add"
	Modify Action = "modify"
	Remove Action = "remove"
)

// actions goes by a summary's verb. Any other verb modifies.
var actions = map[string]Action{
	"create": Add, "listen": Add, "offer": Add, "open": Add, "register": Add,
	"delete": Remove, "stop": Remove, "withdraw": Remove, "close": Remove, "deregister": Remove, "release": Remove,
}

// Setting is a value that a change sets. From is empty if there was none.
type Setting struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Detail is what a forecast shows of a change besides its summary.
type Detail struct {
	// Title stands above the settings, if the summary would repeat them.
	Title    string
	Settings []Setting
	// Derived is a new resource's name, if that comes from the Service's UID or node ports.
	Derived string
}

// Outline is a change that a pass would make.
type Outline struct {
	// Summary is what the pass's event would say.
	Summary string
	Detail
	// InCluster is set for a write to the Service rather than to the cloud.
	InCluster bool
}

// Action says what kind of change it is.
func (o Outline) Action() Action {
	verb, _, _ := strings.Cut(o.Summary, " ")
	if action, ok := actions[verb]; ok {
		return action
	}
	return Modify
}

// OutlinesOf is for changes that have only a summary.
func OutlinesOf(summaries []string) []Outline {
	outlines := make([]Outline, len(summaries))
	for i, summary := range summaries {
		outlines[i].Summary = summary
	}
	return outlines
}
