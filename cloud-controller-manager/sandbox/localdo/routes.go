package localdo

// operation performs one API call, with the cloud's lock held.
type operation func(*Cloud, *request) (reply, *apiError)

const anyOtherPath = "/"

// operations is keyed by route, which is also the call's Op in the tap.
var operations = map[string]operation{
	tokenInfoRoute:      (*Cloud).getTokenInfo,
	"GET /v2/account":   (*Cloud).getAccount,
	"GET /v2/regions":   (*Cloud).listRegions,
	"GET /v2/vpcs/{id}": (*Cloud).getVPC,

	"GET /v2/droplets":                (*Cloud).listDroplets,
	"POST /v2/droplets":               (*Cloud).createDroplet,
	"DELETE /v2/droplets/{id}":        (*Cloud).destroyDroplet,
	"GET /v2/droplets/{id}":           (*Cloud).getDroplet,
	"GET /v2/droplets/{id}/firewalls": (*Cloud).listDropletFirewalls,

	"GET /v2/load_balancers":                          (*Cloud).listLoadBalancers,
	"POST /v2/load_balancers":                         (*Cloud).createLoadBalancer,
	"GET /v2/load_balancers/{id}":                     (*Cloud).getLoadBalancer,
	"PUT /v2/load_balancers/{id}":                     (*Cloud).replaceLoadBalancer,
	"DELETE /v2/load_balancers/{id}":                  (*Cloud).deleteLoadBalancer,
	"POST /v2/load_balancers/{id}/droplets":           editLoadBalancer((*Cloud).addBackends),
	"DELETE /v2/load_balancers/{id}/droplets":         editLoadBalancer((*Cloud).removeBackends),
	"POST /v2/load_balancers/{id}/forwarding_rules":   editLoadBalancer((*Cloud).addForwardingRules),
	"DELETE /v2/load_balancers/{id}/forwarding_rules": editLoadBalancer((*Cloud).removeForwardingRules),

	"GET /v2/firewalls":                  (*Cloud).listFirewalls,
	"POST /v2/firewalls":                 (*Cloud).createFirewall,
	"GET /v2/firewalls/{id}":             (*Cloud).getFirewall,
	"PUT /v2/firewalls/{id}":             (*Cloud).replaceFirewall,
	"DELETE /v2/firewalls/{id}":          (*Cloud).deleteFirewall,
	"POST /v2/firewalls/{id}/rules":      editFirewall((*Cloud).addFirewallRules),
	"DELETE /v2/firewalls/{id}/rules":    editFirewall((*Cloud).removeFirewallRules),
	"POST /v2/firewalls/{id}/droplets":   editFirewall((*Cloud).addFirewallDroplets),
	"DELETE /v2/firewalls/{id}/droplets": editFirewall((*Cloud).removeFirewallDroplets),
	"POST /v2/firewalls/{id}/tags":       editFirewall((*Cloud).addFirewallTags),
	"DELETE /v2/firewalls/{id}/tags":     editFirewall((*Cloud).removeFirewallTags),

	"GET /v2/tags":                     (*Cloud).listTags,
	"POST /v2/tags":                    (*Cloud).createTag,
	"GET /v2/tags/{name}":              (*Cloud).getTag,
	"DELETE /v2/tags/{name}":           (*Cloud).deleteTag,
	"POST /v2/tags/{name}/resources":   (*Cloud).tagResources,
	"DELETE /v2/tags/{name}/resources": (*Cloud).untagResources,

	"GET /v2/certificates":         (*Cloud).listCertificates,
	"GET /v2/certificates/{id}":    (*Cloud).getCertificate,
	"POST /v2/certificates":        (*Cloud).createCertificate,
	"DELETE /v2/certificates/{id}": (*Cloud).deleteCertificate,

	anyOtherPath: func(*Cloud, *request) (reply, *apiError) { return reply{}, notFound() },
}
