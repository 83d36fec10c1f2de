@release @incident @topology:three-zones-of-two
Feature: Five Cassandra members on three racks
  Cassandra keeps a row's copies in different racks. The fourth member joins the first one's rack,
  in whatever zone has room. The cordon keeps it from joining the first one's zone by chance.

  Scenario: With racks by ordinal, a zone holds two copies and some rows lose their quorum
    Given release "ref" is freshly installed with:
      | stores | ["cassandra"] |
    And keyspace "nvcf_api" has a replica of every row in 3 zones
    And "cassandra" takes writes at LOCAL_QUORUM
    When the zone of pod "cassandra-system/cassandra-0" is cordoned
    And the stack is upgraded with:
      | stores                | ["cassandra"] |
      | bugs.racksIgnoreZones | true          |
    Then the rollout finishes within 6m
    And keyspace "nvcf_api" has a replica of every row in 2 zones
    And the audit finds "rack-not-zone" in "Store/cassandra"
    When the zone of pod "cassandra-system/cassandra-3" is killed
    Then "cassandra" does not recover within 45s

  Scenario: With racks by zone, five members keep a copy of every row in each
    Given release "ref" is freshly installed with:
      | stores                     | ["cassandra"] |
      | cassandra.replicas         | 3             |
      | cassandra.racksFollowZones | true          |
    When the zone of pod "cassandra-system/cassandra-0" is cordoned
    And the stack is upgraded with:
      | stores                     | ["cassandra"] |
      | cassandra.replicas         | 5             |
      | cassandra.racksFollowZones | true          |
    Then the rollout finishes within 6m
    And keyspace "nvcf_api" has a replica of every row in 3 zones within 10s
