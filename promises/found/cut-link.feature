Feature: What a search found in the sound reference stack
  A Service knows only whether a pod's own kubelet can reach it. So it goes on sending a client to a
  pod that this client cannot reach, for as long as the link is cut.

  @known-failure
  Scenario: A cut link leaves some clients of the API failing
    Given the stack is ready
    And "api" takes requests
    When the link between a pod of "api" and another node is cut
    Then "api" keeps serving
