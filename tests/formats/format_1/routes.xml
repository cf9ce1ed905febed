<routes>
  <route id="east" town="crossroads">
    <waypoint x="-60" y="1.75" z="0"/>
    <waypoint x="40" y="1.75" z="0"/>
  </route>
</routes>
