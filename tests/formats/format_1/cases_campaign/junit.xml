<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="hdsim" tests="1" failures="1" errors="0" skipped="0" time="5.2">
  <testsuite name="hdsim.cases" tests="1" failures="1" errors="0" skipped="0" time="5.2">
    <testcase classname="hdsim.cases" name="lead_braking-7968b02174" time="5.2">
      <failure type="collided" message="lead_braking at W, 5.2 s, at_fault">Status: collided. Driving score 15.1. The episode is in episodes/0000-lead_braking_7968b02174.
Failure 80a9fdb912: lead_braking at W, 5.2 s, at_fault. The crash happens among normal drivers too: it stays when all are made normal 5 s before it.</failure>
    </testcase>
  </testsuite>
</testsuites>
