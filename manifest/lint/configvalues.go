package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/apiserver"
	apiserverinstall "k8s.io/apiserver/pkg/apis/apiserver/install"
	apiservervalidation "k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/apis/audit"
	auditinstall "k8s.io/apiserver/pkg/apis/audit/install"
	auditvalidation "k8s.io/apiserver/pkg/apis/audit/validation"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"
	authorizationcel "k8s.io/apiserver/pkg/authorization/cel"
	"k8s.io/apiserver/pkg/server/egressselector"
	tracing "k8s.io/component-base/tracing/api/v1"
	podsecurityload "k8s.io/pod-security-admission/admission/api/load"
	podsecurityvalidation "k8s.io/pod-security-admission/admission/api/validation"
)

const ruleConfigValue Rule = "config-value"

var configDecoder = sync.OnceValue(func() runtime.Decoder {
	scheme := runtime.NewScheme()
	apiserverinstall.Install(scheme)
	auditinstall.Install(scheme)
	return serializer.NewCodecFactory(scheme).UniversalDecoder()
})

// checkValues calls the API server's own validation, as of the newest release in the catalog.
func (f configFile) checkValues() {
	config, err := runtime.Decode(configDecoder(), f.data)
	if runtime.IsNotRegisteredError(err) || f.isLegacy() && err != nil {
		return // the scheduler's file, or a version that has since been dropped
	} else if err != nil {
		f.report(ruleConfigValue, Error, f.top.at, "--%s cannot read this file: %s", f.flag.name, plainError(err)).
			hint("give the field a value of the type that it names")
		return
	}
	for _, fault := range f.validate(config) {
		// These validators look for other files on the machine that they run on. Those are in Inputs.
		if strings.Contains(fault.Detail, "does not exist") || strings.HasPrefix(fault.Detail, "error loading file") {
			continue
		}
		f.report(ruleConfigValue, Error, f.top.follow(fault.Field).at, "%s", fault).hint("correct the value")
	}
}

func (f configFile) validate(config runtime.Object) (faults field.ErrorList) {
	switch config := config.(type) {
	case *audit.Policy:
		if len(config.Rules) == 0 {
			return field.ErrorList{field.Required(field.NewPath("rules"), "a policy needs at least one rule")}
		}
		return auditvalidation.ValidatePolicy(config)
	case *apiserver.EncryptionConfiguration:
		return f.validateEncryption(config)
	case *apiserver.AuthenticationConfiguration:
		var issuers []string
		for _, issuer := range f.arguments.effective("service-account-issuer") {
			issuers = append(issuers, issuer.value)
		}
		return apiservervalidation.ValidateAuthenticationConfiguration(authenticationcel.NewDefaultCompiler(), config, issuers)
	case *apiserver.AuthorizationConfiguration:
		f.checkAuthorizers(config.Authorizers)
		return apiservervalidation.ValidateAuthorizationConfiguration(authorizationcel.NewDefaultCompiler(), nil, config,
			sets.New(kubernetesChoices["authorization-mode"]...), sets.New("Webhook"))
	case *apiserver.TracingConfiguration:
		return tracing.ValidateTracingConfiguration(&config.TracingConfiguration, nil, nil)
	case *apiserver.EgressSelectorConfiguration:
		for i, selection := range config.EgressSelections {
			if strings.EqualFold(selection.Name, "master") { // the former name, which decoding converts
				config.EgressSelections[i].Name = "controlplane"
			}
		}
		return egressselector.ValidateEgressSelectorConfiguration(config)
	case *apiserver.AdmissionConfiguration:
		return f.validateAdmission(config)
	}
	return nil
}

func (f configFile) validateEncryption(config *apiserver.EncryptionConfiguration) field.ErrorList {
	reloads := f.arguments.has("encryption-provider-config-automatic-reload") &&
		!f.isOff("encryption-provider-config-automatic-reload")
	faults := apiservervalidation.ValidateEncryptionConfiguration(config, reloads)
	for i, resource := range config.Resources {
		for j, provider := range resource.Providers {
			if provider.KMS != nil && provider.KMS.APIVersion == "v1" && !f.gateIsOn("KMSv1") {
				at := field.NewPath("resources").Index(i).Child("providers").Index(j).Child("kms", "apiVersion")
				faults = append(faults, field.Invalid(at, "v1", "use KMS v2, or set the feature gate KMSv1"))
			}
		}
	}
	return faults
}

func (f configFile) checkAuthorizers(authorizers []apiserver.AuthorizerConfiguration) {
	for _, authorizer := range f.top.field("authorizers").items() {
		f.checkNamedFile(authorizer.field("webhook", "connectionInfo", "kubeConfigFile"), true)
	}
	mayAllow := func(a apiserver.AuthorizerConfiguration) bool { return mayAllowAnonymous(string(a.Type)) }
	if probes := f.anonymousProbes(); len(probes) > 0 && len(authorizers) > 0 && !slices.ContainsFunc(authorizers, mayAllow) {
		f.report(ruleProbeRefused, probes[0].severity(), f.top.field("authorizers").at,
			"no authorizer allows the kubelet's probes, so the %s gets 403 and fails", probes[0].name).hint("add RBAC")
	}
}

func (f configFile) validateAdmission(config *apiserver.AdmissionConfiguration) (faults field.ErrorList) {
	for _, name := range []string{"ImagePolicyWebhook", "EventRateLimit"} {
		configured := func(p apiserver.AdmissionPluginConfiguration) bool { return p.Name == name }
		if f.arguments.lists("enable-admission-plugins", name) && !slices.ContainsFunc(config.Plugins, configured) {
			faults = append(faults, field.Required(field.NewPath("plugins"), name+" is enabled, and needs an entry"))
		}
	}
	for i, plugin := range config.Plugins {
		disabled := f.arguments.lists("disable-admission-plugins", plugin.Name)
		if plugin.Name != "PodSecurity" || plugin.Configuration == nil || disabled {
			continue
		}
		at := field.NewPath("plugins").Index(i).Child("configuration")
		podSecurity, err := podsecurityload.LoadFromData(plugin.Configuration.Raw)
		if err != nil {
			faults = append(faults, field.Invalid(at, field.OmitValueType{}, err.Error()))
			continue
		}
		for _, fault := range podsecurityvalidation.ValidatePodSecurityConfiguration(podSecurity) {
			fault.Field = fmt.Sprint(at, ".", fault.Field)
			faults = append(faults, fault)
		}
	}
	return faults
}

var pathElement = regexp.MustCompile(`[^.\[\]]+`)

// follow steps along a path such as "rules[0].level", as far as the document has it.
func (p place) follow(path string) place {
	for _, element := range pathElement.FindAllString(path, -1) {
		if index, err := strconv.Atoi(element); err == nil {
			p = p.item(index)
		} else {
			p = p.field(element)
		}
	}
	return p
}
