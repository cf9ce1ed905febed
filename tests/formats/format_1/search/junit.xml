<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="hdsim" tests="2" failures="0" errors="0" skipped="0" time="12.0">
  <testsuite name="hdsim.search" tests="2" failures="0" errors="0" skipped="0" time="12.0">
    <testcase classname="hdsim.search" name="crossroads, route east, seed 823941273 [4d4de030333a2bef]" time="6.0">
      <system-out>Status: completed. Driving score 70.0. The episode is in episodes/0000-route-east-4d4de030.</system-out>
    </testcase>
    <testcase classname="hdsim.search" name="crossroads, route east, seed 420376857 [681aba4540e65121]" time="6.0">
      <system-out>Status: completed. Driving score 70.0. The episode is in episodes/0001-route-east-681aba45.</system-out>
    </testcase>
  </testsuite>
</testsuites>
