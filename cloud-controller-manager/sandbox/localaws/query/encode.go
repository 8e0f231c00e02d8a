package query

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// ec2Elements holds the elements that are not their field's name with a small
// first letter. A key with a type wins over the bare field name.
var ec2Elements = map[string]string{
	"AvailabilityZone.State":                      "zoneState",
	"AvailabilityZones":                           "availabilityZoneInfo",
	"Associations":                                "associationSet",
	"DescribeInstanceTopologyOutput.Instances":    "instanceSet",
	"DescribeSecurityGroupsOutput.SecurityGroups": "securityGroupInfo",
	"Groups":                    "groupSet",
	"Instance.PublicDnsName":    "dnsName",
	"Instance.PublicIpAddress":  "ipAddress",
	"Instance.SecurityGroups":   "groupSet",
	"Instance.State":            "instanceState",
	"Ipv4Prefixes":              "ipv4PrefixSet",
	"Ipv6Addresses":             "ipv6AddressesSet",
	"Ipv6Prefixes":              "ipv6PrefixSet",
	"NetworkInterfaces":         "networkInterfaceSet",
	"NetworkNodes":              "networkNodeSet",
	"PrivateIpAddresses":        "privateIpAddressesSet",
	"Reservation.Instances":     "instancesSet",
	"Reservations":              "reservationSet",
	"Routes":                    "routeSet",
	"RouteTables":               "routeTableSet",
	"SecurityGroup.Description": "groupDescription",
	"SecurityGroupRules":        "securityGroupRuleSet",
	"Subnets":                   "subnetSet",
	"Tags":                      "tagSet",
	"UnknownIpPermissions":      "unknownIpPermissionSet",
	"UserIdGroupPairs":          "groups",
	"Vpcs":                      "vpcSet",

	"NetworkLoadBalancerArns": "networkLoadBalancerArnSet",
	"ReturnValue":             "return",
	"ServiceConfigurations":   "serviceConfigurationSet",
	"SupportedIpAddressTypes": "supportedIpAddressTypeSet",
	"VpcEndpointConnections":  "vpcEndpointConnectionSet",
}

// Reply renders the answer to action. output points to the SDK's output struct.
func (d Dialect) Reply(action, requestID string, output any) []byte {
	doc := &document{dialect: d}
	doc.nest(action+"Response", func() {
		if d == EC2 {
			doc.text("requestId", requestID)
			doc.fields(reflect.ValueOf(output).Elem())
			return
		}
		doc.value(action+"Result", reflect.ValueOf(output))
		doc.nest("ResponseMetadata", func() { doc.text("RequestId", requestID) })
	})
	return doc.Bytes()
}

// Error renders a refusal.
func (d Dialect) Error(status int, code, message, requestID string) []byte {
	doc := &document{dialect: d}
	details := func() {
		doc.text("Code", code)
		doc.text("Message", message)
	}
	if d == EC2 {
		doc.nest("Response", func() {
			doc.nest("Errors", func() { doc.nest("Error", details) })
			doc.text("RequestID", requestID)
		})
		return doc.Bytes()
	}
	party := "Sender"
	if status >= 500 {
		party = "Receiver"
	}
	doc.nest("ErrorResponse", func() {
		doc.nest("Error", func() {
			doc.text("Type", party)
			details()
		})
		doc.text("RequestId", requestID)
	})
	return doc.Bytes()
}

type document struct {
	bytes.Buffer
	dialect Dialect
}

func (doc *document) nest(name string, content func()) {
	doc.WriteString("<" + name + ">")
	content()
	doc.WriteString("</" + name + ">")
}

func (doc *document) text(name, text string) {
	doc.nest(name, func() { _ = xml.EscapeText(doc, []byte(text)) }) // A buffer takes every write.
}

func (doc *document) fields(of reflect.Value) {
	for i := range of.NumField() {
		// Most fields are empty, and describing one is costly.
		value := of.Field(i)
		if value.IsZero() {
			continue
		}
		field := of.Type().Field(i)
		if !field.IsExported() || field.Name == "ResultMetadata" {
			continue
		}
		name := field.Name
		if doc.dialect == EC2 {
			name = cmp.Or(ec2Elements[of.Type().Name()+"."+name], ec2Elements[name], strings.ToLower(name[:1])+name[1:])
		}
		doc.value(name, value)
	}
}

func (doc *document) value(name string, value reflect.Value) {
	value = reflect.Indirect(value)
	switch {
	case value.Type() == reflect.TypeFor[time.Time]():
		doc.text(name, value.Interface().(time.Time).UTC().Format("2006-01-02T15:04:05.000Z"))
	case value.Kind() == reflect.Struct:
		doc.nest(name, func() { doc.fields(value) })
	case value.Kind() == reflect.Slice:
		entry := "member"
		if doc.dialect == EC2 {
			entry = "item"
		}
		doc.nest(name, func() {
			for i := range value.Len() {
				doc.value(entry, value.Index(i))
			}
		})
	default:
		doc.text(name, fmt.Sprint(value.Interface()))
	}
}
