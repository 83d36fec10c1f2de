Feature: A retry storm outlives its cause
  The server can do 400 requests a second, and a client tries each request five times.
  Source: Huang and others, "Metastable Failures in the Wild", OSDI 2022

  Scenario Outline: <rate> requests a second
    Given release "storm" is freshly installed
    And "api" takes <rate> requests a second
    When every pod of "api" is left with 20% of its CPU
    And 10s pass
    And everything is healed
    Then "api" recovers within 30s

    @bad
    Examples: The failure
      | rate |
      | 100  |

    @cured
    Examples: The cure
      | rate |
      | 70   |
