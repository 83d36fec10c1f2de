Feature: The application keeps the orders that it has confirmed

  Scenario: Its pod is killed
    Given the stack is ready
    And "orders" takes requests
    And "orders" takes writes
    And "orders" takes reads
    When every pod of "orders" is killed
    Then the command "smoke" succeeds within 1m
    And no acknowledged write is lost
    And "orders" recovers within 20s
