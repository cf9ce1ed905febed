<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="hdsim" tests="1" failures="0" errors="0" skipped="0" time="4.0">
  <testsuite name="hdsim.mixed" tests="1" failures="0" errors="0" skipped="0" time="4.0">
    <testcase classname="hdsim.mixed" name="crossroads, route east, seed 1484405855 [ea3c1edc3c901b0b]" time="4.0">
      <system-out>Status: timeout. Driving score 24.0. The episode is in episodes/0000-route-east-mixed.</system-out>
    </testcase>
  </testsuite>
</testsuites>
