Feature: A stack that stays broken

  Scenario: A pod cannot start again
    Given the stack is ready
    When the command "drop-settings" is run
    And a pod of "nvcf/fragile" is killed
    Then "api" has 2 ready pods
