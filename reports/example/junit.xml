<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="zonefall" tests="1" failures="0" errors="0" time="210.577">
    <testsuite name="Zone loss" tests="1" skipped="0" errors="0" failures="0" time="117.604">
        <properties>
            <property name="took" value="210.6 s, 3.5% of it the harness&apos;s own work"/>
            <property name="dns" value="a replica on every node, as on a managed cluster with node-local DNS, so a lost node takes its own along"/>
            <property name="seed" value="7"/>
            <property name="repeat with" value="zonefall run --config zonefall.yaml --tags @demo --seed 7"/>
        </properties>
        <testcase name="The control plane survives losing a zone that holds an API pod" classname="Zone loss" time="117.604">
            <system-out>  ✓ Given the stack is ready (5 s)
  ✓ And keyspace &quot;nvcf_api&quot; has replication factor 3 in datacenter &quot;ncp&quot;
      nvcf_api has NetworkTopologyStrategy {ncp: 3}
  ✓ And stream &quot;CreateNvcaFunctionTaskStream&quot; has 3 replicas
      CreateNvcaFunctionTaskStream has 3 replicas with file storage
  ✓ And &quot;api&quot; takes requests
  ✓ And &quot;cassandra&quot; takes writes at LOCAL_QUORUM (4.1 s)
  ✓ And &quot;nats&quot; takes writes
  ✓ When the zone with the most &quot;api&quot; pods is killed (5.5 s)
      link down, power off; an unsynced canary is gone, a synced one is not
  ✓ Then &quot;api&quot; keeps serving (60.9 s) - for clients that retry: 49% failed for 47.8 s
      api down 0 s, degraded 47.7 s, 463 of 1224 failed; api from zone-b down 0 s, degraded 47.7 s, 477 of 1223 failed; api from zone-c down 0 s, degraded 47.4 s, 462 of 1223 failed
  ✓ And &quot;cassandra&quot; recovers within 30s - 40% failed for 2.3 s
      cassandra down 0 s, degraded 1.8 s, 12 of 411 failed, the last after 3 s; cassandra from zone-b down 0 s, degraded 1.7 s, 11 of 411 failed, the last after 2.3 s; cassandra from zone-c down 0 s, degraded 2.2 s, 17 of 417 failed, the last after 3.2 s
  ✓ And &quot;nats&quot; recovers within 30s - 100% failed for 6.2 s
      nats down 6.2 s, degraded 0 s, 90 of 444 failed, the last after 6.3 s; nats from zone-b down 6.2 s, degraded 0 s, 90 of 444 failed, the last after 6.3 s; nats from zone-c down 6.2 s, degraded 0 s, 90 of 444 failed, the last after 6.3 s
  ✓ When everything is healed (26 s)
  ✓ Then no acknowledged write is lost (5.3 s)
      cassandra lost 0 of 1822 acknowledged writes; nats lost 0 of 1671 acknowledged writes
  ✓ And stream &quot;CreateNvcaFunctionTaskStream&quot; has 3 current replicas in 3 zones (6.3 s)
      CreateNvcaFunctionTaskStream has 3 current replicas in 3 zones: nats-2 in zone-c (leader), nats-0 in zone-a, nats-1 in zone-b

  clients saw                                 failed    down   degraded   recovery   lost writes
  api                                    463 of 2013     0 s     47.7 s     48.2 s             -
  api from zone-b                        477 of 2012     0 s     47.7 s     48.1 s             -
  api from zone-c                        462 of 2011     0 s     47.4 s       48 s             -
  api from zone-a after the heal            0 of 205     0 s        0 s        0 s             -
  cassandra                                12 of 633     0 s      1.8 s        3 s      0 of 561
  cassandra from zone-b                    11 of 623     0 s      1.7 s      2.3 s      0 of 552
  cassandra from zone-c                    17 of 630     0 s      2.2 s      3.2 s      0 of 552
  cassandra from zone-a after the heal       0 of 61     0 s        0 s        0 s      0 of 136
  nats                                     90 of 655   6.2 s        0 s      6.5 s      0 of 505
  nats from zone-b                         90 of 654   6.2 s        0 s      6.5 s      0 of 504
  nats from zone-c                         90 of 654   6.2 s        0 s      6.5 s      0 of 504
  nats from zone-a after the heal            0 of 61     0 s        0 s        0 s      0 of 138
  inside the fault, and judged for lost writes alone until its heal
  api from zone-a                           0 of 140     0 s        0 s        0 s             -
  cassandra from zone-a                      0 of 21     0 s        0 s        0 s       0 of 21
  nats from zone-a                           0 of 20     0 s        0 s        0 s       0 of 20

  From +0.28 s, nats from zone-b down 6.2 s, 100% failed, until nats-2 was elected leader of nats (seen up to 7.3 s late)
    commonest error: timed out
       +7.3 s  nats-2 was elected leader of nats (seen up to 7.3 s late)
    the fault stood on these members of the store: nats-system/nats-0 in zone-a

  From +0.39 s, api degraded 47.7 s, 49% failed, until the endpoint of nvcf/api on zonefall-worker was removed
    commonest error: timed out
      +46.9 s  node zonefall-worker turned unready
        +47 s  pod nvcf/nvcf-api-68d7cdf469-2s2ml turned unready
      +47.1 s  the endpoint of nvcf/api on zonefall-worker was removed
               and 14 more in report.html
    the fault stood on these pods that bear the target&apos;s name: nvcf/nvcf-api-68d7cdf469-2s2ml

  From +0.92 s, cassandra from zone-c degraded 2.2 s, 40% failed
    commonest error: Connection broken, reason: Timed out while waiting for response to keepalive request on connection to node 10.244.3.6
    the fault stood on these members of the store: cassandra-system/cassandra-2 [10.244.3.6 in rack r3] in zone-a

  api, api from zone-a, api from zone-b, api from zone-c, api from zone-a after the heal: requests, 17 a second, timeout 2 s, fresh connections
  cassandra, cassandra from zone-a, cassandra from zone-b, cassandra from zone-c, cassandra from zone-a after the heal: writes at LOCAL_QUORUM, 5 a second, timeout 2 s, keepalive 1s, its timeout 2s, no retries
  nats, nats from zone-a, nats from zone-b, nats from zone-c, nats from zone-a after the heal: writes, 5 a second, timeout 2 s, ping every 1s, no retries

  PASS The control plane survives losing a zone that holds an API pod
    evidence: evidence/17-9b85b5ed
</system-out>
        </testcase>
    </testsuite>
</testsuites>
