package model

// TargetHealth is all that the cloud says of one target. It is printed as JSON: add fields, but never rename one.
type TargetHealth struct {
	Target `json:"-"`
	Health Health `json:"-"`
	// Draining is set for one that was deregistered, and only finishes its open connections.
	Draining bool `json:"-"`
	// CheckedPort is zero if the cloud does not tell.
	CheckedPort int `json:"checkedPort,omitempty"`
	// State, Reason and Description are in the cloud's own words.
	State       string `json:"state"`
	Reason      string `json:"reason,omitempty"`
	Description string `json:"description,omitempty"`
}

// RegisteredAmong leaves out draining targets, which are on their way out unless registered again.
func RegisteredAmong(all []TargetHealth) map[Target]Health {
	registered := map[Target]Health{}
	for _, target := range all {
		if !target.Draining {
			registered[target.Target] = target.Health
		}
	}
	return registered
}
