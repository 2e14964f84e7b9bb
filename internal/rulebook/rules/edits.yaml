title: Edits that cut the cluster off
rules:
  - name: edit-loses-data
    severity: error
    summary: After the edit, the API server would not find the cluster's objects.
    explanation: |
      The edit names another etcd cluster or another `--etcd-prefix`, moves a resource to an etcd that does not hold
      it, or splits an etcd member from its cluster with `--force-new-cluster`. The pod would start and look healthy.
      Another endpoint of the same etcd cluster passes. Skip this check once you have copied the data.
  - name: edit-loses-encryption-key
    severity: error
    summary: The edit removes an encryption key or provider that stored objects need.
    explanation: |
      kubestep reads from etcd which key each stored object was written with, and refuses if it cannot. Put the new
      key first and keep the old one, rewrite the objects, and then remove the old key.
  - name: edit-rejects-tokens
    severity: error
    summary: After the edit, service-account tokens that are in use would be rejected.
    explanation: |
      The edit removes a public key, an issuer or an audience, or signs tokens with a key that the API server does
      not accept. Add the new one beside the old one first. Nothing records which tokens are still held, so wait
      until they have been replaced, and then remove the old one with `--skip-check`.
  - name: edit-rejects-clients
    severity: error
    summary: After the edit, a server and its present clients would not accept each other.
    explanation: |
      The edit removes a CA, an authorizer, an address or a name that clients rely on, or brings in a certificate
      that the other side does not trust. Add the new one beside the old one, move the clients to it, and then remove
      the old one with `--skip-check`.
  - name: edit-changes-service-range
    severity: error
    summary: The edit takes away addresses that Services have, or moves the `kubernetes` Service.
    explanation: |
      Services keep their addresses, and so does the default ServiceCIDR object. A second range for dual stack
      passes, and so does a larger range with the same first address. To get more addresses, add a ServiceCIDR.
  - name: edit-changes-pod-range
    severity: error
    summary: The edit takes away addresses that nodes have for their pods.
    explanation: |
      A node's `spec.podCIDRs` cannot change, and the controller manager exits if one lies outside `--cluster-cidr`.
      A range that contains the old one passes, and so does a second range for dual stack.
