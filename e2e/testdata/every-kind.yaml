# One object of every kind that Kubernetes 1.33 stores by default. None of them makes anything run.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: kinds}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}
- {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: b}}
- {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: a, labels: {endpointslice.kubernetes.io/skip-mirror: "true"}}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
- {apiVersion: v1, kind: Event, metadata: {name: a}, involvedObject: {kind: Pod, name: a, namespace: default}, reason: Test}
- {apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ti}}]}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {services.loadbalancers: "9"}}}
- {apiVersion: v1, kind: Node, metadata: {name: kinds}, spec: {unschedulable: true}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: a}
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}, storageClassName: b}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: a}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: c}
- apiVersion: v1
  kind: Pod
  metadata: {name: a}
  spec: &pod {schedulerName: none, nodeSelector: {none: none}, containers: [{name: a, image: a}]}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: a}, template: &template {metadata: {labels: {a: b}}, spec: *pod}}
- {apiVersion: v1, kind: ReplicationController, metadata: {name: a}, spec: {replicas: 0, template: *template}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {replicas: 0, selector: &selector {matchLabels: {a: c}}, template: &other {metadata: {labels: {a: c}}, spec: *pod}}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 0, paused: true, selector: *selector, template: *other}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {replicas: 0, selector: *selector, template: *other}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {selector: *selector, template: *other}}
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: a}, revision: 1, data: {a: b}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: &job {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: "@yearly", suspend: true, jobTemplate: {spec: *job}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: 0, selector: *selector}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}, spec: {holderIdentity: a}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: a}, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]}
- {apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: a}, spec: {signerName: example.com/a, usages: [client auth], request: REQUEST}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: a}, value: 1}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: a}, handler: a}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: a}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: a}, roleRef: {kind: ClusterRole, name: a}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: a}, spec: {controller: example.com/a}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a}, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a}, spec: {podSelector: *selector}}
- {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.1}, spec: {parentRef: {group: example.com, resource: things, name: a}}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: a}, spec: {cidrs: [198.51.100.0/24]}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a}, provisioner: example.com/a}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: a.example.com}, spec: {attachRequired: true}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: kinds}, spec: {drivers: []}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: a}, storageClassName: a}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: a}, spec: {attacher: a.example.com, nodeName: kinds, source: {persistentVolumeName: none}}}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: a}, spec: {type: Limited, limited: {nominalConcurrencyShares: 1, limitResponse: {type: Reject}}}}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: a}, spec: {priorityLevelConfiguration: {name: a}}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: a}
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [none]}]}
    validations: [{expression: "true"}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: a}, spec: {policyName: a, validationActions: [Audit]}}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.kinds.example.com}, spec: {group: kinds.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: things.example.com}
  spec:
    group: example.com
    scope: Cluster
    names: {plural: things, kind: Thing}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
