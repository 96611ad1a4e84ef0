<!-- An invented town on a river, with two bridges. It is pinned to a spot in the North Sea. -->
<nodes>
    <location netOffset="-500000,-6100000" convBoundary="0,0,1500,1000" origBoundary="3,55.047,3.023,55.056"
              projParameter="+proj=utm +zone=31 +ellps=WGS84 +datum=WGS84 +units=m +no_defs"/>
    <node id="west" x="0" y="480"/>
    <node id="south" x="470" y="0"/>
    <node id="north" x="1030" y="1000"/>
    <node id="east" x="1500" y="420"/>
    <node id="gate" x="220" y="500" type="traffic_light"/>
    <node id="school" x="260" y="760"/>
    <node id="mill" x="250" y="230"/>
    <node id="church" x="520" y="790"/>
    <node id="market" x="500" y="520" type="traffic_light"/>
    <node id="quay" x="490" y="220" type="traffic_light"/>
    <node id="station" x="950" y="540" type="traffic_light"/>
    <node id="docks" x="920" y="200"/>
    <node id="park" x="1000" y="800"/>
    <node id="clinic" x="1230" y="740"/>
    <node id="works" x="1240" y="460" type="traffic_light"/>
    <node id="depot" x="1180" y="190"/>
</nodes>
