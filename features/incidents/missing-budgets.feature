@release @incident
Feature: No budget on the API or on OpenBao
  Every node is drained at once, as by an impatient upgrade of the cluster. Only budgets hold pods back.

  Scenario: Without budgets, the drain takes both API pods and OpenBao's quorum
    Given the stack is deployed with:
      | bugs.noApiBudget     | true |
      | bugs.noOpenbaoBudget | true |
    And the audit finds "pdb-missing" in "Deployment/nvcf/nvcf-api"
    And the audit finds "pdb-missing" in "StatefulSet/vault-system/openbao-server"
    And "api" takes requests
    And "openbao" takes writes
    When 3 nodes of "openbao" are drained
    Then "api" goes down
    And "openbao" does not recover within 30s

  Scenario: With budgets, the drain is refused and both go on
    Given "api" takes requests
    And "openbao" takes writes
    When 3 nodes of "openbao" are drained
    Then the drain is refused
    And "api" never fails
    And "openbao" recovers within 30s
