package editcheck

import (
	"cmp"
	"slices"
)

// A jwtAuthenticator is one OIDC issuer, from the flags or from an AuthenticationConfiguration.
type jwtAuthenticator struct {
	Issuer struct {
		URL       string
		Audiences []string
	}
	ClaimMappings struct{ Username, Groups claimMapping }
}

type claimMapping struct{ Claim, Prefix, Expression string }

func (s Side) jwtAuthenticators() (all []jwtAuthenticator, known bool) {
	config, known := decode[struct{ JWT []jwtAuthenticator }](s, "authentication-config")
	var a jwtAuthenticator
	if a.Issuer.URL = s.flag("oidc-issuer-url"); a.Issuer.URL == "" {
		return config.JWT, known
	}
	a.Issuer.Audiences = s.list("oidc-client-id")
	if claim := s.flag("oidc-groups-claim"); claim != "" {
		a.ClaimMappings.Groups = claimMapping{Claim: claim, Prefix: s.flag("oidc-groups-prefix")}
	}
	username := claimMapping{Claim: cmp.Or(s.flag("oidc-username-claim"), "sub"), Prefix: s.flag("oidc-username-prefix")}
	if username.Prefix == "-" {
		username.Prefix = ""
	} else if username.Prefix == "" && username.Claim != "email" {
		username.Prefix = a.Issuer.URL + "#"
	}
	a.ClaimMappings.Username = username
	return append(config.JWT, a), known
}

func (c *comparison) oidc() {
	after, known := c.after.jwtAuthenticators()
	if !known {
		return
	}
	before, _ := c.before.jwtAuthenticators()
	for _, old := range before {
		issuer, mappings := old.Issuer.URL, old.ClaimMappings
		i := slices.IndexFunc(after, func(a jwtAuthenticator) bool { return a.Issuer.URL == issuer })
		switch {
		case i < 0:
			c.lose(RuleRejectsClients, "oidc-issuer-url", "the users of the OIDC issuer %s would be rejected", issuer).
				safely("list both issuers in --authentication-config until everyone uses the new one").unless(false)
		case len(missing(old.Issuer.Audiences, after[i].Issuer.Audiences)) > 0:
			c.lose(RuleRejectsClients, "oidc-client-id",
				"the tokens of %s for an earlier client ID would be rejected", issuer).
				safely("list both audiences in --authentication-config until everyone uses the new one").unless(false)
		case mappings.Username != after[i].ClaimMappings.Username,
			mappings.Groups != claimMapping{} && mappings.Groups != after[i].ClaimMappings.Groups:
			c.lose(RuleRejectsClients, "oidc-",
				"the users of %s would get other names or groups, and lose their roles", issuer).
				safely("first bind the roles to the new names and groups too").unless(false)
		}
	}
}
