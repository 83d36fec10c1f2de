Feature: Flaws that lie outside a check's own window

  Scenario: Answers that are under way are cut
    Given "slow" takes requests
    When a pod of "web" is stopped
    Then "slow" never fails

  Scenario: The members stall as a zone returns
    Given "web" takes requests
    When the zone with the most "web" pods is killed
    Then "web" keeps serving

  Scenario: A restart empties the memory
    Given "memory" takes writes
    When "memory" is restarted
    Then no acknowledged write is lost

  Scenario: A successor crashes
    When pod "flawed/member-0" is killed
    Then no pod of "flawed/member" restarts

  Scenario: Writes take a while to show
    Given "queue" takes writes
    When a random node is cordoned
    And everything is healed
    Then no acknowledged write is lost
