Feature: The gateway under pressure

  Scenario Outline: A pod <fault>
    Given "web" takes requests
    When a pod of "web" <fault>
    Then "web" keeps serving
    And no pod of "web" restarts

    Examples:
      | fault                       |
      | is left with 20% of its CPU |
      | runs out of memory          |
      | loses DNS                   |
      | loses the Kubernetes API    |
