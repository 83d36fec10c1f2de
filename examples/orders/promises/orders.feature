Feature: What the application promises

  Scenario: No trouble on one node loses an order
    Given "orders" takes writes
    When anything happens to one node
    And 2s pass
    And everything is healed
    Then "orders" has 1 ready pod
    And no acknowledged write is lost
