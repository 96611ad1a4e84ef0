<routes>
    <flow id="west-east" fromJunction="west" toJunction="east" period="exp(0.14)" departLane="best"/>
    <flow id="east-west" fromJunction="east" toJunction="west" period="exp(0.14)" departLane="best"/>
    <flow id="south-north" fromJunction="south" toJunction="north" period="exp(0.1)" departLane="best"/>
    <flow id="north-south" fromJunction="north" toJunction="south" period="exp(0.1)" departLane="best"/>
    <flow id="west-north" fromJunction="west" toJunction="north" period="exp(0.06)" departLane="best"/>
    <flow id="south-east" fromJunction="south" toJunction="east" period="exp(0.08)" departLane="best"/>
    <flow id="east-south" fromJunction="east" toJunction="south" period="exp(0.07)" departLane="best"/>
    <flow id="school-depot" fromJunction="school" toJunction="depot" period="exp(0.05)" departLane="best"/>
    <flow id="clinic-mill" fromJunction="clinic" toJunction="mill" period="exp(0.05)" departLane="best"/>
    <flow id="church-south" fromJunction="church" toJunction="south" period="exp(0.05)" departLane="best"/>
    <flow id="north-works" fromJunction="north" toJunction="works" period="exp(0.04)" departLane="best"/>
    <flow id="depot-clinic" fromJunction="depot" toJunction="clinic" period="exp(0.04)" departLane="best"/>
    <flow id="mill-church" fromJunction="mill" toJunction="church" period="exp(0.04)" departLane="best"/>
    <flow id="docks-school" fromJunction="docks" toJunction="school" period="exp(0.04)" departLane="best"/>
    <personFlow id="walk-market" period="exp(0.02)">
        <walk fromJunction="market" toJunction="station"/>
    </personFlow>
    <personFlow id="walk-church" period="exp(0.02)">
        <walk fromJunction="church" toJunction="quay"/>
    </personFlow>
</routes>
