package plan

import "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"

// Tell has the Service told of an add-on that exists. Unless checked, nothing says that it matches the Service.
func (p *Plan) Tell(addon model.Addon, checked bool) {
	p.told.Merge(Step{Addons: []model.Addon{addon}, Skipped: !checked})
}

// About gives the operations that are added next a subject, until done is called.
func (p *Plan) About(subject Subject) (done func()) {
	first := len(p.Ops)
	return func() {
		for i := range p.Ops[first:] {
			p.Ops[first+i].Subject = subject
		}
	}
}
