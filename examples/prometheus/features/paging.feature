Feature: Somebody is paged when it matters, and only then

  Scenario: A cordon pages nobody, and a hung application does
    Given the stack is ready
    When a node of "orders/orders" is cordoned
    Then "prom" raises no alert
    When a pod labelled "app=orders" is frozen
    Then "prom" raises the alert "OrdersDown" within 30s
