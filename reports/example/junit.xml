<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="zonefall" tests="1" failures="0" errors="0" time="210.050">
    <testsuite name="Zone loss" tests="1" skipped="0" errors="0" failures="0" time="114.604">
        <properties>
            <property name="took" value="210.1 s, 3.5% of it the harness&apos;s own work"/>
            <property name="seed" value="1448745812"/>
            <property name="repeat with" value="zonefall run --tags @demo --keep &apos;--seed=1448745812&apos;"/>
        </properties>
        <testcase name="The control plane survives losing a zone that holds an API pod" classname="Zone loss" time="114.604">
            <system-out>  ✓ Given the stack is ready (5.4 s)
  ✓ And keyspace &quot;nvcf_api&quot; has replication factor 3 in datacenter &quot;ncp&quot;
      nvcf_api has NetworkTopologyStrategy {ncp: 3}
  ✓ And stream &quot;CreateNvcaFunctionTaskStream&quot; has 3 replicas
      CreateNvcaFunctionTaskStream has 3 replicas with file storage
  ✓ And &quot;api&quot; takes requests
  ✓ And &quot;cassandra&quot; takes writes at LOCAL_QUORUM (2.2 s)
  ✓ And &quot;nats&quot; takes writes
  ✓ When the zone with the most &quot;api&quot; pods is killed (4.1 s)
      link down, then power off
  ✓ Then &quot;api&quot; keeps serving (62.4 s)
      api down 0 s, degraded 48.4 s, 1238 of 3140 failed
  ✓ And &quot;cassandra&quot; recovers within 30s
      cassandra down 0 s, degraded 2.2 s, 6 of 628 failed, the last after 2.6 s
  ✓ And &quot;nats&quot; recovers within 30s
      nats down 3 s, degraded 0 s, 30 of 628 failed, the last after 3.1 s
  ✓ When everything is healed (34.3 s)
  ✓ Then no acknowledged write is lost (1.4 s)
      cassandra lost 0 of 1003 acknowledged writes; nats lost 0 of 977 acknowledged writes
  ✓ And stream &quot;CreateNvcaFunctionTaskStream&quot; has 3 current replicas in 3 zones
      CreateNvcaFunctionTaskStream has 3 current replicas in 3 zones: nats-0 in zone-b (leader), nats-1 in zone-a, nats-2 in zone-c

  clients saw         failed   down   degraded   recovery   lost writes
  api           1238 of 5233    0 s     48.4 s     48.6 s             -
  cassandra        6 of 1025    0 s      2.2 s      2.7 s     0 of 1003
  nats            30 of 1023    3 s        0 s      3.2 s      0 of 977

  From +0.18 s, api degraded 48.4 s, 51% failed, until the endpoint of nvcf/api on zonefall-worker3 was removed
    commonest error: timed out
      +47.4 s  node zonefall-worker3 turned unready
      +47.6 s  pod nvcf/nvcf-api-59fd55d7fb-8whd6 turned unready
      +47.6 s  the endpoint of nvcf/api on zonefall-worker3 was removed
               and 9 more in report.html

  From +0.19 s, nats down 3 s, 100% failed
    commonest error: timed out

  From +0.39 s, cassandra degraded 2.2 s, 26% failed
    commonest error: Connection broken, reason: Timed out while waiting for response to keepalive request on connection to node 10.244.2.5

  api: requests, 50 a second, timeout 2 s, fresh connections
  cassandra: writes at LOCAL_QUORUM, 10 a second, timeout 2 s, keepalive 1s, its timeout 2s, no retries
  nats: writes, 10 a second, timeout 2 s, ping every 1s, no retries

  PASS The control plane survives losing a zone that holds an API pod
</system-out>
        </testcase>
    </testsuite>
</testsuites>
