Feature: A store whose Service is misspelt

  Scenario: A store that was never asked is not clean
    Then the audit finds no errors
