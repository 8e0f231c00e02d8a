package model

// Addon is something that a Service has asked its cloud to put in front of its load balancer.
// It is printed as JSON: add fields, but never rename one.
type Addon struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	// Name is what its users know it by.
	Name string `json:"name"`
	// Message tells the Service's author all of this in whole sentences.
	Message string `json:"message"`
	// Details have keys that depend on the kind.
	Details map[string]string `json:"details,omitempty"`
}
